//! A systemd unit that starts at boot and, if asked, runs now.

use anyhow::Result;

use crate::{Fields, Module, Plan, Script};

#[derive(Clone)]
pub struct Service {
    /// The unit's name with its suffix, such as `containerd.service`.
    pub unit: &'static str,
    pub running: bool,
    /// Files and folders that the unit reads when it starts. It is restarted if one has changed
    /// since it started.
    pub inputs: Vec<String>,
    /// Whether this run changed one of the inputs. In check mode the files' times cannot show that.
    pub inputs_changed: bool,
}

impl Module for Service {
    fn probe(&self) -> Script {
        Script::new(include_str!("service_probe.sh")).var("UNIT", self.unit).args(&self.inputs)
    }

    fn plan(&self, found: &Fields) -> Result<Option<Plan>> {
        let unit = self.unit;
        let property = |name| found.setting("unit", name).unwrap_or_default();
        let file_state = property("UnitFileState");
        let enable = !matches!(file_state.as_str(), "enabled" | "static" | "alias" | "generated");
        let active = property("ActiveState") == "active";
        let stale = self.inputs_changed || found.filled("newer").is_some();
        let start = self.running && (!active || stale);

        let mut summaries = Vec::new();
        if enable {
            summaries.push(format!("enable {unit}"));
        }
        if start {
            summaries.push(format!("{} {unit}", if active { "restart" } else { "start" }));
        }
        if summaries.is_empty() {
            if !self.inputs_changed && property("NeedDaemonReload") != "yes" {
                return Ok(None);
            }
            summaries.push(format!("have systemd read {unit} again"));
        }
        let apply = Script::new(include_str!("service_apply.sh"))
            .var("UNIT", unit)
            .flag("UNMASK", file_state.starts_with("masked"))
            .flag("ENABLE", enable)
            .flag("START", start);
        Ok(Some(Plan::new(summaries, apply)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn summaries(unit: &str, newer: &str) -> Vec<String> {
        let service =
            Service { unit: "a.service", running: true, inputs: Vec::new(), inputs_changed: false };
        let plan = service.plan(&Fields::from([("unit", unit), ("newer", newer)])).unwrap();
        plan.map(|plan| plan.changes.summaries).unwrap_or_default()
    }

    #[test]
    fn a_running_service_is_restarted_only_for_a_newer_input() {
        let running = "ActiveState=active\nUnitFileState=enabled\nNeedDaemonReload=no";
        assert!(summaries(running, "").is_empty());
        assert_eq!(summaries(running, "/etc/a.conf"), ["restart a.service"]);
    }

    #[test]
    fn a_unit_that_is_not_there_yet_is_planned_whole() {
        let absent = "ActiveState=inactive\nUnitFileState=\nNeedDaemonReload=no";
        assert_eq!(summaries(absent, ""), ["enable a.service", "start a.service"]);
    }
}
