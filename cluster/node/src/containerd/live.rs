//! The state of containerd on a host.

use muster_tasks::{Fields, Script};
use serde_json::Value;

use super::{CRI_FUNCTIONS, SOCKET};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cri {
    Off,
    On { systemd_cgroups: bool },
}

#[derive(Default)]
pub struct LiveState {
    /// `None` if containerd is not running.
    pub cri: Option<Cri>,
    /// Whether containerd is running containers, in which case muster never restarts it.
    pub has_containers: bool,
    pub has_unit: bool,
    /// Docker's or CRI-O's daemon, if one runs.
    pub other_runtime: Option<String>,
}

impl LiveState {
    pub fn probe(bin_dir: &str) -> Script {
        Script::new(include_str!("live.sh"))
            .using(CRI_FUNCTIONS)
            .var("SOCKET", SOCKET)
            .var("BIN_DIR", bin_dir)
    }

    pub fn parse(found: &Fields) -> Self {
        Self {
            cri: found.has("running").then(|| cri(found)),
            has_containers: found.has("busy"),
            has_unit: found.setting("unit", "FragmentPath").is_some_and(|path| !path.is_empty()),
            other_runtime: found.words("other-runtime").into_iter().next(),
        }
    }
}

fn cri(found: &Fields) -> Cri {
    // If curl does not support HTTP/2, the script falls back to `containerd config dump`, which
    // shows what the files say.
    if let Some(dump) = found.filled("dump") {
        let has = |start: &str, word: &str| {
            dump.lines().any(|line| line.trim().starts_with(start) && line.contains(word))
        };
        return if has("disabled_plugins", "cri") {
            Cri::Off
        } else {
            Cri::On { systemd_cgroups: has("SystemdCgroup", "true") }
        };
    }
    // The reply is protobuf, with the configuration in it as JSON text.
    let status = found.text("status");
    let json = status.find(r#"{"containerd":"#).and_then(|start| status.get(start..));
    let config = json.and_then(|json| {
        serde_json::Deserializer::from_str(json).into_iter::<Value>().next()?.ok()
    });
    config.map_or(Cri::Off, |config| {
        let containerd = &config["containerd"];
        let runtime =
            &containerd["runtimes"][containerd["defaultRuntimeName"].as_str().unwrap_or("runc")];
        Cri::On { systemd_cgroups: runtime["options"]["SystemdCgroup"] == true }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cgroup_driver_is_that_of_the_default_runtime() {
        let status = "\0\0\n\x06config\x12\x7f\
            {\"containerd\":{\"defaultRuntimeName\":\"crun\",\"runtimes\":{\
            \"runc\":{\"options\":{\"SystemdCgroup\":true}},\"crun\":{\"options\":null}}}}\
            \x12\x06golang";
        assert_eq!(cri(&Fields::from([("status", status)])), Cri::On { systemd_cgroups: false });
        assert_eq!(cri(&Fields::from([("status", "")])), Cri::Off);
    }
}
