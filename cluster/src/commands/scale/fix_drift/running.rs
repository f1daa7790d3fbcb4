//! The settings that a node's containers run with now. containerd's files may have been edited
//! since it started, and a restart would apply those edits too.

use anyhow::{Result, ensure};
use muster_cluster_node::containerd::{CONFIG, DAEMON_FUNCTIONS, plugins_of};
use muster_cluster_node::layout::SettingChange;
use muster_tasks::{Fields, Script};
use serde_json::Value;

use crate::observe::Worker;

pub struct Running(Fields);

impl Running {
    pub async fn read(worker: &Worker, bin_dir: &str) -> Result<Self> {
        let script =
            Script::new(include_str!("running.sh")).using(DAEMON_FUNCTIONS).var("BIN_DIR", bin_dir);
        Ok(Self(worker.host.target.read(script).await?))
    }

    /// Why containers would not survive a restart of containerd, apart from the `changes` that
    /// muster makes. `None` if they would.
    pub fn fatal_restart(&self, changes: &[SettingChange]) -> Option<String> {
        let kill_mode = self.0.setting("unit", "KillMode").unwrap_or_default();
        if matches!(kill_mode.as_str(), "control-group" | "mixed") {
            return Some(format!(
                "containerd.service has KillMode={kill_mode}, so its restart kills them"
            ));
        }
        let sandbox: Value = serde_json::from_str(&self.0.text("sandbox")).ok()?;
        let config: Value = toml_edit::de::from_str(&self.0.filled("config")?).ok()?;
        let (runtime_plugin, images_plugin) = plugins_of(config["version"].as_i64()?);
        let runtime_config = &config["plugins"][runtime_plugin]["containerd"];
        let snapshotter = config["plugins"][images_plugin]["snapshotter"].as_str();
        let snapshotter = snapshotter.or(runtime_config["snapshotter"].as_str());
        let runtime =
            &runtime_config["runtimes"][runtime_config["default_runtime_name"].as_str()?];
        let wants_systemd = runtime["options"]["SystemdCgroup"] == true;
        // systemd's driver names a cgroup as SLICE:PREFIX:NAME.
        let has_systemd = sandbox["Spec"]["linux"]["cgroupsPath"].as_str()?.contains(':');
        let has_default_runtime = sandbox["Runtime"]["Name"] == runtime["runtime_type"];
        let edits = [
            ("root", self.0.has("other-root")),
            ("state", self.0.has("other-state")),
            (
                "snapshotter",
                has_default_runtime
                    && snapshotter.is_some_and(|name| sandbox["Snapshotter"] != name),
            ),
            ("SystemdCgroup", has_default_runtime && wants_systemd != has_systemd),
        ];
        let is_left_alone = |name: &str| {
            !changes.iter().any(|change| change.path.last().is_some_and(|key| key == name))
        };
        let (name, _) =
            edits.into_iter().find(|(name, differs)| *differs && is_left_alone(name))?;
        Some(format!("{name} in {CONFIG} is not what its containers were started with"))
    }

    /// Fails unless muster can stop every container that the change would end. `reason` says why
    /// they must be stopped.
    pub fn check_stoppable(&self, reason: &str, restarts_containerd: bool) -> Result<()> {
        ensure!(
            !self.0.has("no-ctr"),
            "its containers must be stopped, because {reason}; and it has no ctr to do that"
        );
        ensure!(
            !restarts_containerd || !self.0.has("other-containers"),
            "its containers must be stopped, because {reason}; and containerd also runs some \
             that are not Kubernetes's"
        );
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SANDBOX: &str = r#"{"Runtime": {"Name": "io.containerd.runc.v2"}, "Snapshotter": "overlayfs",
        "Spec": {"linux": {"cgroupsPath": "kubepods.slice:cri-containerd:0123"}}}"#;
    const CONFIG_1_7: &str = r#"version = 2
        [plugins."io.containerd.grpc.v1.cri".containerd]
        default_runtime_name = "runc"
        snapshotter = "overlayfs"
        runtimes.runc = { runtime_type = "io.containerd.runc.v2", options.SystemdCgroup = true }"#;
    const CONFIG_2: &str = r#"version = 3
        plugins.'io.containerd.cri.v1.images'.snapshotter = 'overlayfs'
        [plugins.'io.containerd.cri.v1.runtime'.containerd]
        default_runtime_name = 'runc'
        runtimes.runc = { runtime_type = 'io.containerd.runc.v2', options.SystemdCgroup = true }"#;

    fn reason(kill_mode: &str, config: &str) -> Option<String> {
        let unit = format!("KillMode={kill_mode}");
        Running(Fields::from([("unit", unit.as_str()), ("sandbox", SANDBOX), ("config", config)]))
            .fatal_restart(&[])
    }

    #[test]
    fn an_edit_that_containerd_has_not_read_yet_is_found() {
        for config in [CONFIG_1_7, CONFIG_2] {
            assert_eq!(reason("process", config), None);
            assert!(
                reason("process", &config.replace("overlayfs", "native"))
                    .unwrap()
                    .starts_with("snapshotter")
            );
            assert!(
                reason("process", &config.replace("true", "false"))
                    .unwrap()
                    .starts_with("SystemdCgroup")
            );
        }
    }

    #[test]
    fn a_unit_that_kills_its_whole_cgroup_ends_the_containers() {
        assert!(reason("control-group", CONFIG_1_7).unwrap().contains("KillMode=control-group"));
    }
}
