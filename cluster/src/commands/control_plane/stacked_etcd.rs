//! The member of a stacked etcd that comes and goes with its control-plane host.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use muster_cluster_node::control_plane::{Server, Template};
use muster_runner::{Host, Stopped};
use muster_tasks::Script;

use super::new_host::NewHost;
use super::source::other_hosts;
use crate::commands::etcd::{EtcdAdmin, Member, check_quorum, initial_cluster, warn_if_even};
use crate::observe::Snapshot;
use crate::observe::etcd::{Etcd, Instance};
use crate::wait::until;

pub struct StackedEtcd {
    admin: EtcdAdmin,
    /// The names and addresses of the host that comes or goes.
    names: Vec<String>,
    own: Option<Member>,
    others: Vec<Member>,
}

impl StackedEtcd {
    /// Lists the members through a host other than `host`. `None` if etcd is external.
    pub async fn read(
        snapshot: &Snapshot<'_>,
        host: &Host,
        server: &Server,
    ) -> Result<Option<Self>> {
        if !snapshot.cluster.spec.kubeadm.has_stacked_etcd() {
            return Ok(None);
        }
        let etcd = Etcd::among(snapshot, &other_hosts(snapshot, host)?).await?;
        let admin = EtcdAdmin { etcd, instance: Instance::Main };
        let names = server.names();
        // kubeadm names a member after its Node.
        let is_own = |member: &Member| member.is_at(&names) || member.name == server.node;
        let (own, others): (Vec<_>, Vec<_>) = admin.members().await?.into_iter().partition(is_own);
        ensure!(own.len() < 2, "several members of etcd have its name or its addresses");
        Ok(Some(Self { admin, names, own: own.into_iter().next(), others }))
    }

    pub async fn check_can_join(&self, host: &Host, template: &Template) -> Result<()> {
        let data = template.etcd_data_folder().context("etcd's manifest has no --data-dir")?;
        let probe = Script::new(r#"[ ! -d "$1/member" ] || field data"#).args([&data]);
        let has_data = host.target.read(probe).await?.has("data");
        let name = &host.name;
        match &self.own {
            None if has_data => {
                bail!("it is no member of etcd, and has data in {data}; move that away")
            }
            // A member that has voted and then lost its data could make etcd lose a write.
            Some(own) if !own.name.is_empty() && !has_data || !own.is_at(&self.names) => bail!(
                "etcd has the member {}, whose data is not on this machine; run \
                 `muster control-plane remove {name}` first",
                own.title()
            ),
            Some(own) if !own.is_learner => return Ok(()),
            _ => {}
        }
        match self.others.iter().find(|member| !member.is_healthy) {
            Some(unhealthy) => bail!(
                "the member {} of etcd is not healthy, and one more would put the quorum at risk; \
                 repair it, or remove its host first",
                unhealthy.title()
            ),
            None => Ok(()),
        }
    }

    /// Adds the member as a learner, starts the kubelet that runs it, and promotes it.
    pub async fn join(&self, new: &NewHost<'_>, template: &Template) -> Result<(), Stopped> {
        let host = new.host();
        let name = &new.worker.name;
        let peer_url = async {
            let pod = template.etcd_pod_at(new.address())?;
            let url = pod.flag("initial-advertise-peer-urls").map(String::from);
            url.context("etcd's manifest has no --initial-advertise-peer-urls")
        };
        let peer_url = host.read_only_task("find its peer URL", peer_url).await?;
        if self.own.is_none() {
            self.admin.snapshot().await?;
            let add = async |permit| {
                self.admin.add_learner(permit, host, (name, &peer_url), &self.names).await
            };
            host.change("join etcd", vec![format!("add the learner {name}")], add).await?;
        }
        let members = [initial_cluster(&self.others), vec![format!("{name}={peer_url}")]].concat();
        new.put_manifests(&template.etcd_manifest(name, new.address(), &members.join(","))).await?;
        new.start_kubelet().await?;
        let promote = async |permit| {
            self.admin.promote(permit, host, &self.names, "its log is in /var/log/pods").await
        };
        let is_pending = self.own.as_ref().is_none_or(|own| own.is_learner);
        let summary = is_pending.then(|| format!("make {name} a voter once it has caught up"));
        host.change("promote its etcd member", Vec::from_iter(summary), promote).await?;
        warn_if_even(&host.run, self.others.len() + 1);
        Ok(())
    }

    pub fn check_can_leave(&self) -> Result<()> {
        check_quorum(Instance::Main, &self.others)
    }

    /// Checks the quorum again, since a drain may take long.
    pub async fn check_can_still_leave(&self, host: &Host) -> Result<()> {
        let has_quorum = async || {
            let mut members = self.admin.members().await?;
            members.retain(|member| self.own.as_ref().is_none_or(|own| own.id() != member.id()));
            check_quorum(Instance::Main, &members)
        };
        until(host, Duration::from_secs(30), "etcd's other members", has_quorum).await
    }

    pub async fn leave(&self, host: &Host) -> Result<(), Stopped> {
        let Some(own) = &self.own else { return Ok(()) };
        self.admin.snapshot().await?;
        let leave = async |permit| self.admin.remove(permit, host, own, &self.others).await;
        host.change("leave etcd", vec![format!("remove the member {}", own.title())], leave).await
    }
}
