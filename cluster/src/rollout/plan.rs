//! The rollout's decisions: which nodes go when, and which pods are evicted first. It does no I/O.

use muster_cluster_api::{Budget, Pod};
use muster_cluster_node::host::Role;

use super::impact::{Effect, Impact};
use crate::steps::DrainOptions;

/// The facts about a node that decide its place in the rollout's order.
#[derive(Clone, Copy, Default)]
pub struct NodeStatus {
    pub role: Role,
    pub is_down: bool,
    /// An earlier run began this change here, and did not finish it.
    pub is_resumed: bool,
}

impl NodeStatus {
    /// The sort key. A node with a lower rank is changed first.
    pub fn rank(self) -> impl Ord {
        (!self.is_down, !self.is_resumed, !self.role.is_core())
    }
}

#[derive(Debug, PartialEq, Eq)]
pub enum Decision {
    /// The node is in the batch. These pods, by uid, are evicted although the change would not end
    /// them.
    Take { also_evict: Vec<String> },
    /// The node belongs in a later batch.
    Later,
    /// The node can be changed once a disruption budget has recovered.
    Wait(String),
    /// The node cannot be changed, and waiting would not help.
    Refuse(String),
}

/// A batch that is being filled. Nodes are offered in the order of their ranks.
pub struct Batch {
    size: usize,
    options: DrainOptions,
    /// The disruption budgets, reduced by what the nodes already in the batch use of them.
    budgets: Vec<Budget>,
    nodes: Vec<NodeStatus>,
}

impl Batch {
    pub fn new(size: usize, options: DrainOptions, budgets: Vec<Budget>) -> Self {
        Self { size, options, budgets, nodes: Vec::new() }
    }

    pub fn has_room_for(&self, node: NodeStatus) -> bool {
        match self.nodes.first() {
            None => true,
            Some(first) if first.is_down => node.is_down,
            Some(first) if first.role.is_core() || node.role.is_core() => false,
            Some(first) => first.is_resumed == node.is_resumed && self.nodes.len() < self.size,
        }
    }

    /// Adds the node to the batch if it can be changed now. `pods` are the pods on the node.
    pub fn offer(&mut self, node: NodeStatus, impact: &Impact, pods: &[Pod]) -> Decision {
        if !self.has_room_for(node) {
            return Decision::Later;
        }
        // Budgets are skipped for a node that is down, because its pods are not serving, and for a
        // removal, because the eviction API enforces them.
        let is_exempt = node.is_down || impact.removes_node || self.options.force;
        let budgets: &[Budget] = if is_exempt { &[] } else { &self.budgets };
        let uses: Vec<_> =
            budgets.iter().map(|budget| BudgetUse::on(budget, impact, pods)).collect();
        let also_evict: Vec<_> = uses.iter().flat_map(|usage| &usage.moved).copied().collect();
        if let Some(reason) = refusal(self.options, impact, pods, budgets, &uses) {
            return Decision::Refuse(reason);
        }
        let mut pairs = budgets.iter().zip(&uses);
        if let Some((budget, usage)) = pairs.find(|(budget, usage)| usage.at_once > budget.allowed)
        {
            if !self.nodes.is_empty() {
                return Decision::Later;
            }
            return Decision::Wait(format!(
                "the disruption budget {} allows {} more of its pods to be disrupted, and this \
                 node needs {}",
                budget.title(),
                budget.allowed,
                usage.at_once
            ));
        }
        for (budget, usage) in self.budgets.iter_mut().zip(&uses) {
            budget.allowed = budget.allowed.saturating_sub(usage.disrupted.len());
        }
        self.nodes.push(node);
        Decision::Take { also_evict: also_evict.iter().filter_map(|pod| pod.uid.clone()).collect() }
    }
}

/// How much of one disruption budget the change to one node uses.
struct BudgetUse<'a> {
    disrupted: Vec<&'a Pod>,
    /// The least number of the disrupted pods that will be not Ready at the same time.
    at_once: usize,
    /// The pods that are evicted one by one, because the budget can never allow them to be
    /// disrupted together.
    moved: Vec<&'a Pod>,
}

impl<'a> BudgetUse<'a> {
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

/// Returns the reason if the node cannot be changed, however long the rollout waits.
fn refusal(
    options: DrainOptions,
    impact: &Impact,
    pods: &[Pod],
    budgets: &[Budget],
    uses: &[BudgetUse<'_>],
) -> Option<String> {
    let mut evicted: Vec<_> = pods.iter().filter(|pod| impact.on(pod) == Effect::Evicted).collect();
    let mut causes = Vec::from_iter(
        impact.ends_containers.iter().map(|why| format!("it must be drained, because {why}")),
    );
    let mut errors = Vec::new();
    for (budget, usage) in budgets.iter().zip(uses) {
        let title = budget.title();
        if usage.at_once > budget.allowed_at_best {
            let names: Vec<_> = usage.disrupted.iter().map(|pod| pod.title()).collect();
            errors.push(format!(
                "the disruption budget {title} allows no disruption, and the change would disrupt \
                 {} (--force overrides the budget)",
                names.join(", ")
            ));
        } else if !usage.moved.is_empty() {
            causes.push(format!(
                "the disruption budget {title} does not allow its pods here to be disrupted \
                 together, so they must move"
            ));
            evicted.extend(&usage.moved);
        }
    }
    for pod in evicted.iter().filter(|pod| pod.is_serving()) {
        if budgets.iter().filter(|budget| budget.covers(pod)).count() > 1 {
            errors.push(format!(
                "Kubernetes evicts no pod that has several disruption budgets: {}",
                pod.title()
            ));
        }
    }
    errors.extend(options.check_data_loss(&evicted).err().map(|error| error.to_string()));
    (!errors.is_empty()).then(|| [causes, errors].concat().join("\n"))
}

#[cfg(test)]
mod tests;
