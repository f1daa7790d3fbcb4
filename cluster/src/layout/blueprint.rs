//! A worker's desired state, as a list of steps that are made of modules.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use muster_events::Status;
use muster_runner::{Host, Stopped};
use muster_tasks::modules::Service;
use muster_tasks::{Changes, Module, Script, Unreachable};

use super::setting_change::SettingChange;
use crate::cluster::KubeletConfig;
use crate::containerd::CheckedRestart;

#[derive(Default)]
pub struct Blueprint {
    steps: Vec<Step>,
    /// The configuration that the kubelet will run with.
    pub kubelet: KubeletConfig,
    pub annotations: BTreeMap<String, String>,
    /// Whether the local API proxy's manifest changes, so that its pod is replaced.
    pub replaces_proxy: bool,
    /// The image of the local API proxy's pod, if the node has one.
    pub proxy_image: Option<String>,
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
    stage: JoinStage,
    pub task: &'static str,
    modules: Vec<Box<dyn Module>>,
    /// The service to restart if a module changes anything.
    service: Option<Service>,
    /// Set only for containerd's step, which checks its new files and rolls them back on failure.
    checked_restart: Option<CheckedRestart>,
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

    /// Returns the units that applying the blueprint would start or restart. It changes nothing.
    pub async fn units_to_restart(&self, host: &Host) -> Result<Vec<&'static str>> {
        let mut units = Vec::new();
        for step in &self.steps {
            let Some(service) = &step.service else { continue };
            let mut modules: Vec<_> = step.modules.iter().map(Box::as_ref).collect();
            modules.push(service);
            if !host.target.differences(&modules).await?.is_empty() {
                units.push(service.unit);
            }
        }
        Ok(units)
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

    /// Applies the steps of `stage`, and returns the units of those that changed something.
    pub async fn apply(&self, host: &Host, stage: JoinStage) -> Result<Vec<&str>, Stopped> {
        let mut units = Vec::new();
        for step in self.steps.iter().filter(|step| step.stage == stage) {
            if step.apply(host).await? {
                units.extend(step.service.as_ref().map(|service| service.unit));
            }
        }
        Ok(units)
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

    /// Applies and reports the step. Returns whether anything changed.
    pub async fn apply(&self, host: &Host) -> Result<bool, Stopped> {
        if self.modules.is_empty() && self.service.is_none() {
            return Ok(false);
        }
        let started = host.begin(self.task);
        match self.converge(host).await {
            Ok(changes) => {
                let changed = !changes.is_empty();
                let status = if changed { Status::Changed } else { Status::Ok };
                host.finish(self.task, status, changes, started.elapsed());
                Ok(changed)
            }
            Err(error) if self.optional && !error.is::<Unreachable>() => {
                let message = format!("a worker runs without them, so the join goes on: {error:#}");
                host.report(self.task, Status::Ignored, vec![message], started.elapsed());
                Ok(false)
            }
            Err(error) => Err(host.fail(self.task, &error, started.elapsed())),
        }
    }

    async fn converge(&self, host: &Host) -> Result<Changes> {
        let modules: Vec<_> = self.modules.iter().map(Box::as_ref).collect();
        let permit = host.run.gate().pass();
        if let (Some(restart), Some(service), Some(permit)) =
            (&self.checked_restart, &self.service, permit)
        {
            return restart.apply(&host.target, permit, &modules, service).await;
        }
        let mut changes = host.target.converge_all(&modules).await?;
        if self.verify_after_change && permit.is_some() && !changes.is_empty() {
            let remaining = host.target.differences(&modules).await?;
            ensure!(
                remaining.is_empty(),
                "the change had no effect: {}",
                remaining.summaries.join("; ")
            );
        }
        if let Some(service) = &self.service {
            let inputs_changed = service.inputs_changed || !changes.is_empty();
            let service = Service { inputs_changed, ..service.clone() };
            changes.append(host.target.converge(&service).await?);
        }
        Ok(changes)
    }
}
