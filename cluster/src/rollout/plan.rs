//! The rollout's decisions: which nodes go when, and which pods are evicted first. It does no I/O.

use super::impact::{Effect, Impact};
use crate::api::{Budget, Pod};
use crate::drain::DrainOptions;

/// What the order of nodes depends on.
#[derive(Clone, Copy, Default)]
pub struct Standing {
    /// A control-plane or etcd host.
    pub is_core: bool,
    pub is_down: bool,
    /// An earlier run began this change here, and did not finish it.
    pub is_resumed: bool,
}

impl Standing {
    /// Lower goes first.
    pub fn rank(self) -> impl Ord {
        (!self.is_down, !self.is_resumed, !self.is_core)
    }
}

#[derive(Debug, PartialEq, Eq)]
pub enum Verdict {
    /// The node is in the batch. These pods, by uid, are evicted although the change would not end them.
    Take { also_evict: Vec<String> },
    /// It belongs in a later batch.
    Later,
    /// It may go once a budget has recovered.
    Wait(String),
    /// Waiting cannot help.
    Refuse(String),
}

/// A batch that is being filled. Nodes are offered in the order of their ranks.
pub struct Batch {
    size: usize,
    options: DrainOptions,
    /// With what the batch's nodes leave of each.
    budgets: Vec<Budget>,
    nodes: Vec<Standing>,
}

impl Batch {
    pub fn new(size: usize, options: DrainOptions, budgets: Vec<Budget>) -> Self {
        Self { size, options, budgets, nodes: Vec::new() }
    }

    pub fn has_room_for(&self, node: Standing) -> bool {
        match self.nodes.first() {
            None => true,
            Some(first) if first.is_down => node.is_down,
            Some(first) if first.is_core || node.is_core => false,
            Some(first) => first.is_resumed == node.is_resumed && self.nodes.len() < self.size,
        }
    }

    /// `pods` are those on the node.
    pub fn offer(&mut self, node: Standing, impact: &Impact, pods: &[Pod]) -> Verdict {
        if !self.has_room_for(node) {
            return Verdict::Later;
        }
        // The pods of a node that is down serve nobody, and a removal leaves budgets to the eviction API.
        let is_exempt = node.is_down || impact.removes_node || self.options.force;
        let budgets: &[Budget] = if is_exempt { &[] } else { &self.budgets };
        let demands: Vec<_> =
            budgets.iter().map(|budget| Demand::on(budget, impact, pods)).collect();
        let also_evict: Vec<_> = demands.iter().flat_map(|demand| &demand.moved).copied().collect();
        if let Some(reason) = refusal(self.options, impact, pods, budgets, &demands) {
            return Verdict::Refuse(reason);
        }
        let mut pairs = budgets.iter().zip(&demands);
        if let Some((budget, demand)) =
            pairs.find(|(budget, demand)| demand.at_once > budget.allowed)
        {
            if !self.nodes.is_empty() {
                return Verdict::Later;
            }
            return Verdict::Wait(format!(
                "the disruption budget {} allows {} more of its pods to be disrupted, and this node needs {}",
                budget.title(),
                budget.allowed,
                demand.at_once
            ));
        }
        for (budget, demand) in self.budgets.iter_mut().zip(&demands) {
            budget.allowed = budget.allowed.saturating_sub(demand.disrupted.len());
        }
        self.nodes.push(node);
        Verdict::Take { also_evict: also_evict.iter().filter_map(|pod| pod.uid.clone()).collect() }
    }
}

/// What a change to one node asks of one budget.
struct Demand<'a> {
    disrupted: Vec<&'a Pod>,
    /// How many of them are not Ready at the same moment, at the least.
    at_once: usize,
    /// Those that are evicted one by one, because the budget can never spare them together.
    moved: Vec<&'a Pod>,
}

impl<'a> Demand<'a> {
    fn on(budget: &Budget, impact: &Impact, pods: &'a [Pod]) -> Self {
        let covered = pods.iter().filter(|pod| pod.is_serving() && budget.covers(pod));
        let disrupted: Vec<_> = covered.filter(|pod| impact.on(pod) != Effect::None).collect();
        let mut interrupted = disrupted.clone();
        interrupted.retain(|pod| impact.on(pod) == Effect::Interrupted);
        let stays_in_place =
            interrupted.len() == disrupted.len() && interrupted.len() <= budget.allowed_at_best;
        if stays_in_place {
            Self { at_once: disrupted.len(), disrupted, moved: Vec::new() }
        } else {
            Self { at_once: 1, disrupted, moved: interrupted }
        }
    }
}

/// Why the node can never be changed as things are, if that is so.
fn refusal(
    options: DrainOptions,
    impact: &Impact,
    pods: &[Pod],
    budgets: &[Budget],
    demands: &[Demand<'_>],
) -> Option<String> {
    let mut evicted: Vec<_> = pods.iter().filter(|pod| impact.on(pod) == Effect::Evicted).collect();
    let mut causes = Vec::from_iter(
        impact.ends_containers.iter().map(|why| format!("it must be drained, because {why}")),
    );
    let mut faults = Vec::new();
    for (budget, demand) in budgets.iter().zip(demands) {
        let title = budget.title();
        if demand.at_once > budget.allowed_at_best {
            let names: Vec<_> = demand.disrupted.iter().map(|pod| pod.title()).collect();
            faults.push(format!(
                "the disruption budget {title} allows no disruption, and the change would disrupt {} \
                 (--force overrides the budget)",
                names.join(", ")
            ));
        } else if !demand.moved.is_empty() {
            causes.push(format!(
                "the disruption budget {title} cannot spare its pods here together, so they must move"
            ));
            evicted.extend(&demand.moved);
        }
    }
    for pod in evicted.iter().filter(|pod| pod.is_serving()) {
        if budgets.iter().filter(|budget| budget.covers(pod)).count() > 1 {
            faults.push(format!(
                "Kubernetes evicts no pod that has several disruption budgets: {}",
                pod.title()
            ));
        }
    }
    faults.extend(options.check_losses(&evicted).err().map(|error| error.to_string()));
    (!faults.is_empty()).then(|| [causes, faults].concat().join("\n"))
}

#[cfg(test)]
mod tests;
