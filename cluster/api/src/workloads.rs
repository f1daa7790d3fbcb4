//! Disruption budgets, and how many replicas a controller has.

use anyhow::Result;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::api::ListParams;
use kube::core::{Selector, SelectorExt};

use crate::pods::{Controller, Pod};
use crate::{Api, call};

/// A PodDisruptionBudget.
#[derive(Clone, Default)]
pub struct Budget {
    pub namespace: String,
    pub name: String,
    /// The budget's label selector. `None` selects no pod.
    pub selector: Option<Selector>,
    /// How many of its Ready pods may be disrupted now.
    pub allowed: usize,
    /// How many may be disrupted once all of its pods are Ready.
    pub allowed_at_best: usize,
}

impl Budget {
    pub fn title(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }

    pub fn covers(&self, pod: &Pod) -> bool {
        let selects = self.selector.as_ref().is_some_and(|selector| selector.matches(&pod.labels));
        pod.namespace == self.namespace && selects
    }
}

impl From<PodDisruptionBudget> for Budget {
    fn from(PodDisruptionBudget { metadata, spec, status }: PodDisruptionBudget) -> Self {
        let status = status.unwrap_or_default();
        let count = |number: i32| usize::try_from(number).unwrap_or(0);
        let mut allowed = count(status.disruptions_allowed);
        let surplus = count(status.expected_pods.saturating_sub(status.desired_healthy));
        let mut allowed_at_best = surplus.max(allowed);
        // The status is stale until the controller has seen the budget's last edit. So allow no
        // disruption now, and assume that any number may be allowed later.
        if status.observed_generation < metadata.generation {
            allowed = 0;
            allowed_at_best = usize::MAX;
        }
        Self {
            namespace: metadata.namespace.unwrap_or_default(),
            name: metadata.name.unwrap_or_default(),
            selector: spec.and_then(|spec| spec.selector?.try_into().ok()),
            allowed,
            allowed_at_best,
        }
    }
}

/// The numbers of a controller's Ready and wanted pods, on all Nodes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Replicas {
    pub ready: usize,
    pub wanted: usize,
    /// If true, `wanted` is only the number of pods that exist now, and the controller may still
    /// create more.
    pub is_estimate: bool,
}

impl Api {
    pub async fn budgets(&self) -> Result<Vec<Budget>> {
        let budgets = kube::Api::<PodDisruptionBudget>::all(self.client.clone());
        let params = ListParams::default();
        let listed = call("list the PodDisruptionBudgets", || budgets.list(&params)).await?;
        Ok(listed.into_iter().map(Budget::from).collect())
    }

    /// Reads a controller's replica counts. A controller that has been deleted wants no replicas.
    pub async fn replicas(&self, namespace: &str, controller: &Controller) -> Result<Replicas> {
        let plural = match controller.kind.as_str() {
            "ReplicaSet" => "replicasets",
            "StatefulSet" => "statefulsets",
            _ => return self.count_pods(namespace, controller).await,
        };
        let path = format!("/apis/apps/v1/namespaces/{namespace}/{plural}/{}", controller.name);
        // If it is not found, it may be an operator's kind of the same name in another API group.
        let Some(object) = self.object(&path).await? else {
            return self.count_pods(namespace, controller).await;
        };
        let count = |number: &serde_json::Value| number.as_u64().unwrap_or(0) as usize;
        Ok(Replicas {
            ready: count(&object["status"]["readyReplicas"]),
            wanted: count(&object["spec"]["replicas"]),
            is_estimate: false,
        })
    }

    /// The pods of a controller that are neither finished nor being deleted.
    pub async fn pods_of(&self, namespace: &str, controller: &Controller) -> Result<Vec<Pod>> {
        let mut pods = self.pods_in(namespace).await?;
        pods.retain(|pod| pod.controller.as_ref() == Some(controller));
        pods.retain(|pod| !pod.has_finished && !pod.is_terminating);
        Ok(pods)
    }

    /// Estimates the replicas of a kind of controller that muster does not know, by assuming that
    /// it wants the pods that it has now.
    async fn count_pods(&self, namespace: &str, controller: &Controller) -> Result<Replicas> {
        let pods = self.pods_of(namespace, controller).await?;
        Ok(Replicas {
            ready: pods.iter().filter(|pod| pod.is_ready).count(),
            wanted: pods.len(),
            is_estimate: true,
        })
    }
}
