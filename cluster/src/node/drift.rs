//! How a joined node differs from the inventory.

use anyhow::{Result, ensure};
use muster_tasks::Changes;

use super::{Marks, Worker};
use crate::api::Node;
use crate::edge;
use crate::layout::{self, Blueprint, Design};
use crate::programs::Program;
use crate::rollout::{Progress, unfinished_commands};
use crate::settings::Read;
use crate::site::Site;
use crate::version::Version;

pub struct Drift {
    /// Everything, as the changes that would end it.
    pub changes: Changes,
    pub marks: Marks,
    /// Those of another version than the inventory names.
    pub programs: Vec<Program>,
    /// What muster reports and will not change.
    pub beyond_repair: Vec<String>,
    /// `None` if the host itself is as it should be.
    pub repair: Option<(Design, Blueprint)>,
    /// How far an earlier `--fix-drift` got, if it did not finish.
    pub unfinished: Option<Progress>,
}

impl Drift {
    /// The name under which its rollout is noted on Nodes.
    pub const COMMAND: &str = "scale --fix-drift";

    /// Of a control-plane host, or one that kops made, only the Node is judged: its files are not muster's.
    pub async fn find(site: &Site<'_>, worker: &Worker) -> Result<Self> {
        let marks = Marks::lacking(&worker.vars, worker.node(site))?;
        let mut drift = Self {
            changes: Changes::default(),
            marks,
            programs: Vec::new(),
            beyond_repair: Vec::new(),
            repair: None,
            unfinished: None,
        };
        if let Some(node) = worker.node(site) {
            drift.find_unfinished_rollouts(node)?;
        }
        if !worker.is_control_plane(site) && !worker.membership.by_kops {
            if site.cluster.is_kubespray() {
                let refusals = layout::refusals(&worker.vars, false)?;
                ensure!(refusals.is_empty(), refusals.join("; "));
            }
            drift.compare_versions(site, worker)?;
            drift.beyond_repair.extend(edge::differences(site, worker).await?);
            let mut design = Design::read(site, worker, None).await?;
            design.wishes.coming_containerd = drift.coming_containerd(worker)?;
            let blueprint = design.blueprint(site, worker, None).await?;
            drift.changes.append(worker.host.target.differences(&blueprint.modules()).await?);
            drift.repair = (!drift.changes.is_empty()).then_some((design, blueprint));
        }
        drift.changes.summaries.extend(drift.marks.summaries());
        drift.changes.summaries.extend(drift.beyond_repair.clone());
        Ok(drift)
    }

    fn find_unfinished_rollouts(&mut self, node: &Node) -> Result<()> {
        self.unfinished = Progress::of(node, Self::COMMAND)?;
        for command in unfinished_commands(node)? {
            if command == Self::COMMAND {
                self.changes
                    .summaries
                    .push("finish the change that an earlier --fix-drift began".into());
            } else {
                self.beyond_repair.push(format!(
                    "`muster {command}` began a change here; run it again to finish"
                ));
            }
        }
        Ok(())
    }

    /// Its configuration must suit the one that is to run.
    fn coming_containerd(&self, worker: &Worker) -> Result<Option<Version>> {
        let stated = worker.vars.filled("containerd_version")?.as_deref().and_then(Version::find);
        Ok(stated.filter(|_| self.programs.contains(&Program::Containerd)))
    }

    fn compare_versions(&mut self, site: &Site<'_>, worker: &Worker) -> Result<()> {
        let node = worker.node(site);
        let is_behind = |own: &Version| own.minor() < site.cluster.version.minor();
        if let Some(own) =
            node.and_then(|node| node.kubelet).filter(|own| worker.is_direct() && is_behind(own))
        {
            self.beyond_repair.push(format!(
                "its kubelet is {own} and the cluster is {}; no rolling update reaches it, so remove it and join it again",
                site.cluster.version
            ));
        }
        for (program, running) in [
            (Program::Containerd, node.and_then(|node| node.containerd)),
            (Program::Runc, worker.installation.runc_version()),
            (Program::Kubelet, node.and_then(|node| node.kubelet)),
        ] {
            let variable = program.version_variable();
            let stated = worker.vars.filled(&variable)?.as_deref().and_then(Version::find);
            // A kubelet is never taken to another version than the cluster's.
            let stated =
                stated.filter(|own| !program.is_kubernetes() || *own == site.cluster.version);
            let Some((stated, running)) = stated.zip(running).filter(|(one, other)| one != other)
            else {
                continue;
            };
            let name = program.name();
            let place = worker.vars.place(&variable);
            if program.is_kubernetes() && stated.minor() != running.minor() {
                self.beyond_repair.push(format!(
                    "its kubelet is {running} and {place} is {stated}; that upgrade needs a drain, \
                     so --fix-drift does not make it"
                ));
                continue;
            }
            self.changes.summaries.push(format!("replace {name} {running} with {stated}: {place}"));
            self.programs.push(program);
            self.programs.extend(
                (program.is_kubernetes() && !worker.is_direct()).then_some(Program::Kubeadm),
            );
        }
        Ok(())
    }
}
