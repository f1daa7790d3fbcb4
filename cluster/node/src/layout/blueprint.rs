//! A worker's desired state, as a list of steps that are made of modules.

use std::collections::BTreeMap;

use anyhow::Result;
use muster_tasks::modules::{Package, Service};
use muster_tasks::{Module, Script};

use super::setting_change::SettingChange;
use crate::cluster::KubeletConfig;
use crate::containerd::{CheckedRestart, ImageSources};

#[derive(Default)]
pub struct Blueprint {
    pub steps: Vec<Step>,
    /// The configuration that the kubelet will run with.
    pub kubelet: KubeletConfig,
    pub annotations: BTreeMap<String, String>,
    /// Whether the local API proxy's manifest changes, so that its pod is replaced.
    pub replaces_proxy: bool,
    /// The image of the local API proxy's pod, if the node has one.
    pub proxy_image: Option<String>,
    /// `None` if containerd keeps a configuration that muster has not read.
    pub image_sources: Option<ImageSources>,
    /// The packages that the steps install if the host lacks them.
    pub packages: Vec<Package>,
    /// The reasons why the host must not be changed.
    pub errors: Vec<String>,
    /// The containerd and kubelet settings that this blueprint would change on a joined node.
    pub setting_changes: Vec<SettingChange>,
}

/// The stage of a join after which a step runs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum JoinStage {
    Start,
    BinariesInstalled,
    /// The Node is registered, and its local API proxy answers.
    Registered,
    Ready,
}

pub struct Step {
    pub stage: JoinStage,
    pub task: &'static str,
    pub modules: Vec<Box<dyn Module>>,
    /// The service to restart if a module changes anything.
    pub service: Option<Service>,
    /// Set only for containerd's step, which checks its new files and rolls them back on failure.
    pub checked_restart: Option<CheckedRestart>,
    /// Whether the modules are probed again after a change, and must then find nothing to do.
    pub verify_after_change: bool,
    /// If true, a failure of this step is only a warning.
    pub optional: bool,
}

impl Blueprint {
    /// Adds a step. A step that stays empty does not appear in the output.
    pub fn step(&mut self, stage: JoinStage, task: &'static str) -> &mut Step {
        self.steps.push_mut(Step::new(stage, task))
    }

    pub fn modules(&self) -> Vec<&dyn Module> {
        let services = self.steps.iter().filter_map(|step| step.service.as_ref());
        let modules = self.steps.iter().flat_map(|step| &step.modules).map(Box::as_ref);
        modules.chain(services.map(|service| service as &dyn Module)).collect()
    }

    /// Returns the steps of `stage` with their scripts, for a machine that runs them by itself from
    /// cloud-init.
    pub fn standalone_scripts(&self, stage: JoinStage) -> Result<Vec<(&Step, Vec<Script>)>> {
        let scripts = |step: &Step| {
            let modules = step
                .modules
                .iter()
                .map(Box::as_ref)
                .chain(step.service.iter().map(|service| service as &dyn Module));
            modules
                .filter_map(|module| module.first_boot_script().transpose())
                .collect::<Result<_>>()
        };
        self.steps
            .iter()
            .filter(|step| step.stage == stage)
            .map(|step| Ok((step, scripts(step)?)))
            .collect()
    }
}

impl Step {
    pub fn new(stage: JoinStage, task: &'static str) -> Self {
        Self {
            stage,
            task,
            modules: Vec::new(),
            service: None,
            checked_restart: None,
            verify_after_change: false,
            optional: false,
        }
    }

    pub fn add(&mut self, module: impl Module + 'static) -> &mut Self {
        self.modules.push(Box::new(module));
        self
    }

    pub fn add_all<M: Module + 'static>(
        &mut self,
        modules: impl IntoIterator<Item = M>,
    ) -> &mut Self {
        self.modules.extend(modules.into_iter().map(|module| Box::new(module) as Box<dyn Module>));
        self
    }

    /// Makes sure that the unit runs, and restarts it if one of the files `inputs` is newer than
    /// its start.
    pub fn running(&mut self, unit: &'static str, inputs: &[&str]) -> &mut Self {
        let inputs = inputs.iter().map(|path| (*path).to_owned()).collect();
        self.service = Some(Service { unit, running: true, inputs, inputs_changed: false });
        self
    }

    /// Like [`Self::running`], for containerd. If containerd fails with the new files, the old ones
    /// are restored.
    pub fn running_containerd(
        &mut self,
        inputs: Vec<String>,
        restart: CheckedRestart,
    ) -> &mut Self {
        let unit = "containerd.service";
        self.service = Some(Service { unit, running: true, inputs, inputs_changed: false });
        self.checked_restart = Some(restart);
        self
    }

    /// Restarts the unit even if nothing changes.
    pub fn restarted(&mut self) -> &mut Self {
        self.service.iter_mut().for_each(|service| service.inputs_changed = true);
        self
    }

    /// Enables the unit, and leaves it to something else to start it.
    pub fn enabled(&mut self, unit: &'static str) -> &mut Self {
        self.service =
            Some(Service { unit, running: false, inputs: Vec::new(), inputs_changed: false });
        self
    }
}

/// Something that the operator should know about a blueprint.
pub enum Warning {
    /// It is the same for every host.
    ForRun(String),
    ForHost(String),
}
