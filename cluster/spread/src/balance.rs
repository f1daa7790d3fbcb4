//! Giving each cluster its share of each Deployment, and waiting for the replicas to be ready.

use futures::future::join_all;
use muster_events::{Kind, Share, Status};
use muster_runner::Wait;

use crate::cluster::TargetCluster;
use crate::context::Spread;
use crate::manifests::Manifest;
use crate::shares::{Allocation, ReplicaStatus, allocate};

/// One Deployment in one cluster.
struct Placement<'a> {
    cluster: &'a TargetCluster<'a>,
    manifest: &'a Manifest,
    /// `None` if the cluster is down.
    status: Option<ReplicaStatus>,
    allocation: Allocation,
}

impl Placement<'_> {
    fn is_ready(&self) -> bool {
        let Allocation { share, replicas } = self.allocation;
        self.status.is_none_or(|status| {
            status.requested == replicas
                && status.ready >= share
                && (!status.is_rolling || status.capacity.is_some())
        })
    }

    async fn apply(&self) {
        let mut body = self.manifest.body.clone();
        body["spec"]["replicas"] = self.allocation.replicas.into();
        self.cluster
            .task("set its share", self.cluster.apply(&self.manifest.name, &body, true))
            .await;
    }
}

impl Spread<'_> {
    async fn placements(&self) -> Vec<Placement<'_>> {
        let mut placements = Vec::new();
        for (manifest, total) in &self.deployments {
            let statuses = self.clusters.iter().map(|cluster| {
                let status =
                    cluster.replica_status(&manifest.name, self.options.unschedulable_timeout);
                cluster.attempt("count the replicas", status)
            });
            let statuses = join_all(statuses).await;
            let allocations = allocate(*total, &self.options.destinations, &statuses);
            let rows = self.clusters.iter().zip(statuses).zip(allocations);
            placements.extend(rows.map(|((cluster, status), allocation)| Placement {
                cluster,
                manifest,
                status,
                allocation,
            }));
        }
        placements
    }

    /// Reports each cluster's share, and changes nothing.
    pub(super) async fn report_shares(&self) {
        self.report_placements(&self.placements().await);
    }

    fn report_placements(&self, placements: &[Placement<'_>]) {
        for Placement { cluster, manifest, status, allocation } in placements {
            let ReplicaStatus { requested, ready, capacity, .. } = status.unwrap_or_default();
            let context = cluster.context.into();
            let deployment = manifest.name.key();
            let up = status.is_some();
            let share = allocation.share;
            self.run.emit(Kind::ShareFound(Share {
                cluster: context,
                deployment,
                up,
                share,
                asked: requested,
                ready,
                room: capacity,
            }));
        }
    }

    /// Applies the shares and waits for them. Returns whether everything is rolled out, and
    /// descriptions of the replicas that no cluster can take.
    pub(super) async fn balance(&self) -> (bool, Vec<String>) {
        let timeout = self.options.timeout;
        let wait = Wait::steady(timeout);
        let mut placements = self.placements().await;
        join_all(placements.iter().map(Placement::apply)).await;
        let waits = self.run.gate().pass().is_some() && !timeout.is_zero();
        let mut announced = false;
        while self.run.gate().pass().is_some() {
            placements = self.placements().await;
            let needs_update = |placement: &&Placement<'_>| {
                placement
                    .status
                    .is_some_and(|status| status.requested != placement.allocation.replicas)
            };
            join_all(placements.iter().filter(needs_update).map(Placement::apply)).await;
            let awaited: Vec<_> =
                placements.iter().filter(|placement| !placement.is_ready()).collect();
            if awaited.is_empty() || wait.is_over() {
                break;
            }
            if wait.is_worth_announcing() && !announced {
                announced = true;
                for Placement { cluster, manifest, .. } in awaited {
                    let reason = format!("the replicas of {}", manifest.name.key());
                    self.run.emit(Kind::Waiting { host: cluster.context.into(), reason });
                }
            }
            wait.pause().await;
        }
        self.report_placements(&placements);
        for Placement { cluster, manifest, status, allocation } in
            placements.iter().filter(|placement| waits && !placement.is_ready())
        {
            let name = manifest.name.key();
            let ready = status.unwrap_or_default().ready;
            let seconds = timeout.as_secs();
            let reason = format!(
                "after {seconds} s (--timeout) {name} is not rolled out; {ready} of {} are ready",
                allocation.share
            );
            cluster.report("wait for the replicas", Status::Failed, vec![reason], wait.elapsed());
        }
        let unplaced = |(manifest, total): &(&Manifest, u32)| {
            let of_manifest =
                placements.iter().filter(|placement| placement.manifest.name == manifest.name);
            let missing =
                total.saturating_sub(of_manifest.map(|placement| placement.allocation.share).sum());
            (missing > 0)
                .then(|| format!("{missing} of the {total} replicas of {}", manifest.name.key()))
        };
        let unplaced: Vec<_> = self.deployments.iter().filter_map(unplaced).collect();
        let is_rolled_out = |placement: &Placement<'_>| {
            placement.is_ready() && placement.status.is_none_or(|status| !status.is_rolling)
        };
        (unplaced.is_empty() && placements.iter().all(is_rolled_out), unplaced)
    }
}
