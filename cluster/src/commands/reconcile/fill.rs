//! The order in which a pool's plan is applied.

use anyhow::Result;
use muster_cluster_api::{List, random_word};

use super::plan::Plan;
use super::removal::Removal;
use super::steps::Steps;
use crate::fleet::ExtraWorker;
use crate::steps::DrainOptions;

impl Steps<'_> {
    /// Applies all of `plan` except the removal of surplus machines. Returns the machines that are
    /// to join.
    pub async fn fill(&self, plan: &Plan<'_>, options: DrainOptions) -> Result<Vec<ExtraWorker>> {
        self.finalize(plan).await?;
        let mut wanted = plan.new_machines;
        for member in &plan.cancel {
            let cancel = async |permit| {
                self.snapshot
                    .cluster
                    .api
                    .remove_list_entry(permit, List::Ordered, &member.name)
                    .await
            };
            let summary = "give up on a machine that the provisioner has never listed";
            self.reporting_host(&member.name)?
                .change("cancel the order", vec![summary.into()], cancel)
                .await
                .ok();
        }
        // A machine that could not be deleted still costs money, so no replacement is created for
        // it.
        for (member, why) in &plan.discard {
            if self.discard(member, why).await? != Removal::Done {
                wanted = wanted.saturating_sub(1);
            }
        }
        for (member, why) in &plan.replace {
            if self.retire(member, why, options).await? != Removal::Done {
                wanted = wanted.saturating_sub(1);
            }
        }
        let mut hosts = plan
            .reorder
            .iter()
            .map(|member| {
                Ok((
                    self.reporting_host(&member.name)?,
                    member.order.as_ref().map(|order| order.since),
                ))
            })
            .collect::<Result<Vec<_>>>()?;
        for _ in 0..wanted {
            let name = format!("{}-{}", self.pool.name, random_word(6)?);
            hosts.push((self.reporting_host(&name)?, None));
        }
        let made = self
            .snapshot
            .run
            .for_each(&hosts, async |(host, since)| self.create(host, *since).await)
            .await;
        Ok(made.into_iter().flatten().chain(self.hosts_to_join(plan)).collect())
    }
}
