//! Giving each cluster its share of each Deployment, and seeing the replicas ready.

use std::time::Duration;

use futures::future::join_all;
use muster_events::{Kind, Share, Status};
use tokio::time::{Instant, sleep};

use super::Spread;
use super::manifests::Manifest;
use super::member::Member;
use super::shares::{Allotment, Load, allot};

/// One Deployment in one cluster.
struct Part<'a> {
    member: &'a Member<'a>,
    manifest: &'a Manifest,
    /// `None` if the cluster is down.
    load: Option<Load>,
    allotment: Allotment,
}

impl Part<'_> {
    fn is_settled(&self) -> bool {
        let Allotment { share, ask } = self.allotment;
        self.load.is_none_or(|load| {
            load.asked == ask && load.ready >= share && (!load.is_rolling || load.room.is_some())
        })
    }

    async fn apply(&self) {
        let mut body = self.manifest.body.clone();
        body["spec"]["replicas"] = self.allotment.ask.into();
        self.member
            .task("set its share", self.member.apply(&self.manifest.name, &body, true))
            .await;
    }
}

impl Spread<'_> {
    async fn parts(&self) -> Vec<Part<'_>> {
        let mut parts = Vec::new();
        for (manifest, total) in &self.deployments {
            let loads = self.members.iter().map(|member| {
                member.attempt(
                    "count the replicas",
                    member.load(&manifest.name, self.options.patience),
                )
            });
            let loads = join_all(loads).await;
            let allotments = allot(*total, &self.options.destinations, &loads);
            let rows = self.members.iter().zip(loads).zip(allotments);
            parts.extend(rows.map(|((member, load), allotment)| Part {
                member,
                manifest,
                load,
                allotment,
            }));
        }
        parts
    }

    /// Changes nothing.
    pub(super) async fn tell_shares(&self) {
        self.tell(&self.parts().await);
    }

    fn tell(&self, parts: &[Part<'_>]) {
        for Part { member, manifest, load, allotment } in parts {
            let Load { asked, ready, room, .. } = load.unwrap_or_default();
            let cluster = member.context.into();
            let deployment = manifest.name.key();
            let up = load.is_some();
            let share = allotment.share;
            self.run.emit(Kind::ShareFound(Share {
                cluster,
                deployment,
                up,
                share,
                asked,
                ready,
                room,
            }));
        }
    }

    /// Returns whether all is rolled out, and the replicas that no cluster can take, in words.
    pub(super) async fn balance(&self) -> (bool, Vec<String>) {
        let started = Instant::now();
        let limit = self.options.timeout;
        let mut parts = self.parts().await;
        join_all(parts.iter().map(Part::apply)).await;
        let waits = self.run.gate().pass().is_some() && !limit.is_zero();
        let mut announced = false;
        while self.run.gate().pass().is_some() {
            parts = self.parts().await;
            let is_due =
                |part: &&Part<'_>| part.load.is_some_and(|load| load.asked != part.allotment.ask);
            join_all(parts.iter().filter(is_due).map(Part::apply)).await;
            let awaited: Vec<_> = parts.iter().filter(|part| !part.is_settled()).collect();
            if awaited.is_empty() || started.elapsed() >= limit {
                break;
            }
            if started.elapsed() > Duration::from_secs(3)
                && !std::mem::replace(&mut announced, true)
            {
                for Part { member, manifest, .. } in awaited {
                    let reason = format!("the replicas of {}", manifest.name.key());
                    self.run.emit(Kind::Waiting { host: member.context.into(), reason });
                }
            }
            sleep(Duration::from_millis(500)).await;
        }
        self.tell(&parts);
        for Part { member, manifest, load, allotment } in
            parts.iter().filter(|part| waits && !part.is_settled())
        {
            let name = manifest.name.key();
            let ready = load.unwrap_or_default().ready;
            let seconds = limit.as_secs();
            let why = format!(
                "after {seconds} s (--timeout) {name} is not rolled out; {ready} of {} are ready",
                allotment.share
            );
            member.report("wait for the replicas", Status::Failed, vec![why], started.elapsed());
        }
        let unplaced = |(manifest, total): &(&Manifest, u32)| {
            let own = parts.iter().filter(|part| part.manifest.name == manifest.name);
            let left = total.saturating_sub(own.map(|part| part.allotment.share).sum());
            (left > 0).then(|| format!("{left} of the {total} replicas of {}", manifest.name.key()))
        };
        let unplaced: Vec<_> = self.deployments.iter().filter_map(unplaced).collect();
        let is_rolled_out =
            |part: &Part<'_>| part.is_settled() && part.load.is_none_or(|load| !load.is_rolling);
        (unplaced.is_empty() && parts.iter().all(is_rolled_out), unplaced)
    }
}
