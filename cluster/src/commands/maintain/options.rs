//! The options of `muster maintain`.

use std::time::Duration;

use crate::hook::{Confirm, Hook};
use crate::rollout::RolloutOptions;

pub struct MaintainOptions {
    /// The hosts that the pattern matches, within the limit.
    pub hosts: Vec<String>,
    /// The playbook's file name, without its folder, and the hook that runs it.
    pub playbook: Option<(String, Hook)>,
    pub reboot: Option<Reboot>,
    pub reboot_timeout: Duration,
    /// Whether a host may go down although the cluster has too few others to stay up.
    pub allows_downtime: bool,
    pub rollout: RolloutOptions,
    /// It is called once the plan has been shown. `None` with `--yes`.
    pub confirm: Option<Confirm>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reboot {
    Always,
    IfNeeded,
}

impl MaintainOptions {
    /// What is done to each host, such as `run patch.yml, then reboot`.
    pub(super) fn description(&self) -> String {
        let playbook = self.playbook.as_ref().map(|(name, _)| format!("run {name}"));
        let reboot = self.reboot.map(|reboot| match reboot {
            Reboot::Always => "reboot".to_owned(),
            Reboot::IfNeeded => "reboot if needed".to_owned(),
        });
        Vec::from_iter(playbook.into_iter().chain(reboot)).join(", then ")
    }
}
