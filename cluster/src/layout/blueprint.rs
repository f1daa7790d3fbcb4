//! A worker's wanted state, as tasks made of modules.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use muster_events::Status;
use muster_runner::{Host, Stopped};
use muster_tasks::modules::Service;
use muster_tasks::{Changes, Module, Script, Unreachable};

use super::SettingChange;
use crate::cluster::KubeletConfig;
use crate::containerd::CheckedRestart;

#[derive(Default)]
pub struct Blueprint {
    steps: Vec<Step>,
    /// What the kubelet will run with.
    pub kubelet: KubeletConfig,
    pub annotations: BTreeMap<String, String>,
    /// Whether the local API proxy's pod is to start anew.
    pub replaces_proxy: bool,
    /// The image of the local API proxy's pod, if the node has one.
    pub proxy_image: Option<String>,
    /// Why the host must not be changed.
    pub faults: Vec<String>,
    /// What it would change in a joined node's containerd and kubelet.
    pub setting_changes: Vec<SettingChange>,
}

/// The point of a join after which a step comes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Moment {
    Start,
    ProgramsInstalled,
    /// The Node is registered, and its local API proxy answers.
    Registered,
    Ready,
}

pub struct Step {
    moment: Moment,
    pub task: &'static str,
    modules: Vec<Box<dyn Module>>,
    /// Restarted if a module changes anything.
    service: Option<Service>,
    /// For containerd's step.
    checked_restart: Option<CheckedRestart>,
    /// Whether the modules are probed again after a change, and must then find nothing to do.
    pub confirmed: bool,
    /// Its failure is only a warning.
    pub optional: bool,
}

impl Blueprint {
    /// Adds a step. One that stays empty is never shown.
    pub fn step(&mut self, moment: Moment, task: &'static str) -> &mut Step {
        self.steps.push_mut(Step::new(moment, task))
    }

    pub fn modules(&self) -> Vec<&dyn Module> {
        let services = self.steps.iter().filter_map(|step| step.service.as_ref());
        let modules = self.steps.iter().flat_map(|step| &step.modules).map(Box::as_ref);
        modules.chain(services.map(|service| service as &dyn Module)).collect()
    }

    /// The units that carrying it out would start or restart. It changes nothing.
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

    /// The steps that follow `moment`, for a machine that carries them out by itself.
    pub fn unseen(&self, moment: Moment) -> Result<Vec<(&Step, Vec<Script>)>> {
        let scripts = |step: &Step| {
            let modules = step
                .modules
                .iter()
                .map(Box::as_ref)
                .chain(step.service.iter().map(|service| service as &dyn Module));
            modules.filter_map(|module| module.unseen().transpose()).collect::<Result<_>>()
        };
        self.steps
            .iter()
            .filter(|step| step.moment == moment)
            .map(|step| Ok((step, scripts(step)?)))
            .collect()
    }

    /// Returns the units whose steps changed something.
    pub async fn carry_out(&self, host: &Host, moment: Moment) -> Result<Vec<&str>, Stopped> {
        let mut units = Vec::new();
        for step in self.steps.iter().filter(|step| step.moment == moment) {
            if step.carry_out(host).await? {
                units.extend(step.service.as_ref().map(|service| service.unit));
            }
        }
        Ok(units)
    }
}

impl Step {
    pub fn new(moment: Moment, task: &'static str) -> Self {
        Self {
            moment,
            task,
            modules: Vec::new(),
            service: None,
            checked_restart: None,
            confirmed: false,
            optional: false,
        }
    }

    pub fn add(&mut self, module: impl Module + 'static) -> &mut Self {
        self.modules.push(Box::new(module));
        self
    }

    pub fn add_all<M: Module + 'static>(&mut self, all: impl IntoIterator<Item = M>) -> &mut Self {
        self.modules.extend(all.into_iter().map(|module| Box::new(module) as Box<dyn Module>));
        self
    }

    /// The unit runs, and is restarted if one of `inputs` is newer than its start.
    pub fn running(&mut self, unit: &'static str, inputs: &[&str]) -> &mut Self {
        let inputs = inputs.iter().map(|path| (*path).to_owned()).collect();
        self.service = Some(Service { unit, running: true, inputs, inputs_changed: false });
        self
    }

    /// containerd runs, is restarted as by [`Self::running`], and keeps no file that it fails with.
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

    /// The unit is restarted even if nothing changes.
    pub fn restarted(&mut self) -> &mut Self {
        self.service.iter_mut().for_each(|service| service.inputs_changed = true);
        self
    }

    /// The unit is enabled, for something else to start.
    pub fn enabled(&mut self, unit: &'static str) -> &mut Self {
        self.service =
            Some(Service { unit, running: false, inputs: Vec::new(), inputs_changed: false });
        self
    }

    /// Returns whether anything changed.
    pub async fn carry_out(&self, host: &Host) -> Result<bool, Stopped> {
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
        if self.confirmed && permit.is_some() && !changes.is_empty() {
            let left = host.target.differences(&modules).await?;
            ensure!(left.is_empty(), "the change had no effect: {}", left.summaries.join("; "));
        }
        if let Some(service) = &self.service {
            let inputs_changed = service.inputs_changed || !changes.is_empty();
            changes.append(
                host.target.converge(&Service { inputs_changed, ..service.clone() }).await?,
            );
        }
        Ok(changes)
    }
}
