//! `muster certs renew`. Each certificate is signed again with its own key, subject and uses, so it
//! serves any layout, needs no API, and is replaced by one rename.

mod holdings;
mod plan;
mod restart;
mod through_api;

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use muster_events::Status;
use muster_runner::{Host, Stopped};
use muster_tasks::certs::{self, Draft};
use muster_tasks::{Permit, Script, Unreachable};

use self::holdings::OWED;
pub use self::holdings::{Held, Holdings};
use self::plan::Due;
use self::restart::Renewal;
use crate::api::Api;
use crate::cluster::Cluster;
use crate::control_plane::find_if_up;
use crate::errand::Errand;
use crate::etcd;
use crate::patience::until;
use crate::rollout::{Change, Ending, Rollout, RolloutOptions, is_unfinished};
use crate::site::Site;

const COMMAND: &str = "certs renew";
const RECOVERY: Duration = Duration::from_secs(180);

pub struct RenewOptions {
    pub within: Duration,
    pub all: bool,
    pub rollout: RolloutOptions,
}

struct Survey {
    hosts: Vec<Holdings>,
    /// By the clock of a CA's host, or else of the API server.
    now: i64,
    /// The Nodes on which an earlier renewal has not been seen to end well.
    unfinished: BTreeSet<String>,
}

impl Survey {
    fn is_unfinished(&self, own: &Holdings) -> bool {
        own.node_name().is_some_and(|node| self.unfinished.contains(node))
    }
}

type Work<'a> = (&'a Holdings, Vec<Due<'a>>);

impl Errand<'_> {
    pub async fn renew_certificates(&self, options: &RenewOptions) -> Result<()> {
        self.run.phase("find the cluster");
        let cluster = find_if_up(self.run, self.fleet, self.access.kubeconfig.as_deref()).await;
        self.run.phase("survey the certificates");
        let survey = self.survey_certificates(None, cluster.as_ref()).await?;
        if self.plan_renewals(&survey, options, true).is_empty() {
            return Ok(());
        }
        let core = survey
            .hosts
            .iter()
            .map(|own| own.host.clone())
            .filter(|host| self.is_core(host))
            .collect();
        self.locked_on_hosts(cluster.as_ref(), core, async {
            // Another run may have had the lock meanwhile.
            let survey = self.survey_certificates(Some(&survey), cluster.as_ref()).await?;
            let work = self.plan_renewals(&survey, options, false);
            self.renew_in_order(&survey, work, cluster.as_ref(), options.rollout).await
        })
        .await
    }

    fn is_core(&self, host: &Host) -> bool {
        self.fleet.control_plane.contains(&host.name) || self.fleet.etcd.contains(&host.name)
    }

    /// The control-plane and etcd hosts are read whatever the limit, since they have the CAs.
    async fn survey_certificates(
        &self,
        earlier: Option<&Survey>,
        cluster: Option<&Cluster>,
    ) -> Result<Survey> {
        let fleet = self.fleet;
        let hosts = fleet
            .hosts(self.run, &fleet.everyone, &[])?
            .into_iter()
            .filter(|host| self.is_core(host) || fleet.selected.contains(&host.name));
        let hosts = hosts.filter(|host| {
            earlier.is_none_or(|earlier| earlier.hosts.iter().any(|own| own.host.name == host.name))
        });
        let read = self.run.for_each(hosts, async |host| match earlier {
            None => host.look("survey", Holdings::read(fleet, &host)).await.ok(),
            Some(_) => Holdings::read(fleet, &host)
                .await
                .map_err(|error| host.fail("survey", &error, Duration::ZERO))
                .ok(),
        });
        let hosts: Vec<_> = read.await.into_iter().flatten().collect();
        let Some(now) = hosts
            .iter()
            .find(|own| self.is_core(&own.host) && !own.authorities.is_empty())
            .map(|own| own.now)
            .or(cluster.filter(|_| hosts.iter().any(|own| own.is_direct)).map(Cluster::now))
        else {
            let message = "no host in kube_control_plane or etcd within reach has the key of a CA";
            return Err(if hosts.is_empty() {
                Unreachable(message.into()).into()
            } else {
                anyhow::anyhow!(message)
            });
        };
        let mut unfinished = BTreeSet::new();
        if let Some(cluster) = cluster {
            for node in cluster.api.nodes().await?.values() {
                unfinished.extend(is_unfinished(Some(node), COMMAND)?.then(|| node.name.clone()));
            }
        }
        Ok(Survey { hosts, now, unfinished })
    }

    fn plan_renewals<'s>(
        &self,
        survey: &'s Survey,
        options: &RenewOptions,
        tells: bool,
    ) -> Vec<Work<'s>> {
        let authorities: Vec<_> = survey
            .hosts
            .iter()
            .filter(|own| self.is_core(&own.host))
            .flat_map(|own| &own.authorities)
            .collect();
        let of_one = |own: &'s Holdings| {
            let (due, faults) = plan::due(self.fleet, own, &authorities, options, survey.now);
            if tells && !faults.is_empty() {
                own.host.report(
                    "plan",
                    Status::Failed,
                    faults.iter().map(|fault| format!("{fault:#}")).collect(),
                    Duration::ZERO,
                );
            }
            (!due.is_empty() || !own.owed.is_empty() || survey.is_unfinished(own))
                .then_some((own, due))
        };
        survey
            .hosts
            .iter()
            .filter(|own| self.fleet.selected.contains(&own.host.name))
            .filter_map(of_one)
            .collect()
    }

    /// etcd first, since the API servers need it; then those; then the workers, which need them.
    async fn renew_in_order<'w>(
        &self,
        survey: &Survey,
        work: Vec<Work<'w>>,
        cluster: Option<&Cluster>,
        options: RolloutOptions,
    ) -> Result<()> {
        let plan = async |(own, due): Work<'w>| {
            let is_core = self.is_core(&own.host);
            Renewal::plan(own, due, survey.now, is_core).await
        };
        let planned = self.run.for_each(work, plan).await;
        let mut renewals: Vec<_> = planned.into_iter().flatten().collect();
        if self.renew_etcd(survey, &mut renewals).await?.is_err() {
            return Ok(());
        }
        let (mut servers, mut workers): (Vec<_>, Vec<_>) =
            renewals.into_iter().partition(|renewal| renewal.own.runs_control_plane);
        let find_cluster = || find_if_up(self.run, self.fleet, self.access.kubeconfig.as_deref());

        if !servers.is_empty() {
            let title = "renew the control plane's certificates";
            // etcd's new certificates may have brought the API back.
            let recovered = if cluster.is_none() { find_cluster().await } else { None };
            let api = cluster.or(recovered.as_ref()).map(|cluster| &cluster.api);
            for server in &mut servers {
                if server.is_api_server_down().await {
                    server.mark_down();
                } else {
                    workers.extend(server.split_off_kubelet());
                    server.is_down = false;
                }
            }
            if self.roll_out(survey, title, api, options, servers).await? == Ending::Failed {
                for worker in &workers {
                    let why = vec!["it is left as it is, because the control plane failed".into()];
                    worker.own.host.report(
                        "renew certificates",
                        Status::Skipped,
                        why,
                        Duration::ZERO,
                    );
                }
                return Ok(());
            }
        }

        if !workers.is_empty() {
            let cluster = find_cluster().await;
            let site =
                cluster.map(|cluster| Site::of(self.run, self.fleet, cluster, None)).transpose()?;
            let api = site.as_ref().map(|site| &site.cluster.api);
            let workers = workers
                .into_iter()
                .map(|worker| Renewal { site: site.as_ref(), ..worker })
                .collect();
            self.roll_out(survey, "renew the nodes' certificates", api, options, workers).await?;
        }
        Ok(())
    }

    /// The hosts on which nothing restarts go side by side, and the others through the rollout.
    async fn roll_out<'r>(
        &self,
        survey: &Survey,
        title: &str,
        api: Option<&'r Api>,
        options: RolloutOptions,
        renewals: Vec<Renewal<'r>>,
    ) -> Result<Ending> {
        self.run.phase(title);
        let (restarting, others): (Vec<_>, Vec<_>) = (renewals.into_iter())
            .map(|renewal| Renewal { api, ..renewal })
            .partition(|renewal| renewal.restarts() || survey.is_unfinished(renewal.own));
        self.run.for_each(&others, async |renewal| renewal.apply().await.ok()).await;
        let workers = self.fleet.nodes.len();
        Rollout { run: self.run, api, command: COMMAND, title, options, workers }
            .run(&restarting)
            .await
    }

    /// Takes etcd's certificates out of `renewals`, and replaces them one member at a time. etcd does not restart.
    async fn renew_etcd(
        &self,
        survey: &Survey,
        renewals: &mut [Renewal<'_>],
    ) -> Result<Result<(), Stopped>> {
        let now = survey.now;
        let core: Vec<_> = survey.hosts.iter().filter(|own| self.is_core(&own.host)).collect();
        let members: Vec<_> = core
            .iter()
            .filter(|own| self.fleet.etcd.is_empty() || self.fleet.etcd.contains(&own.host.name))
            .map(|own| own.host.clone())
            .collect();
        let has_expired = |due: &Due<'_>| due.is_etcd_s() && due.held.certificate.not_after <= now;
        let on_core = || renewals.iter().filter(|renewal| renewal.is_core);
        let rescues_etcd = on_core().any(|renewal| renewal.due.iter().any(has_expired));
        let touches_core = on_core().next().is_some();
        let mut healthy = Vec::new();
        for host in members.iter().filter(|_| touches_core) {
            healthy.extend(etcd::check_health(host).await.ok().map(|()| host));
        }
        ensure!(
            !touches_core || !healthy.is_empty() || rescues_etcd,
            "etcd has no quorum, and no expired certificate explains that; mend it first"
        );

        self.run.phase("renew etcd's certificates");
        for Renewal { own, due, .. } in renewals.iter_mut().filter(|renewal| renewal.is_core) {
            let of_etcd: Vec<_> = due.extract_if(.., |due| due.is_etcd_s()).collect();
            let is_sound = async || {
                for host in &healthy {
                    etcd::check_health(host).await?;
                }
                Ok(())
            };
            let step = async {
                replace(own, &of_etcd, now, None).await?;
                own.host
                    .look(
                        "check etcd's health",
                        until(&own.host, RECOVERY, "etcd to be healthy", is_sound),
                    )
                    .await
            };
            if !of_etcd.is_empty() && step.await.is_err() {
                return Ok(Err(Stopped));
            }
        }
        Ok(Ok(()))
    }
}

async fn replace(
    own: &Holdings,
    due: &[Due<'_>],
    now: i64,
    site: Option<&Site<'_>>,
) -> Result<(), Stopped> {
    let target = &own.host.target;
    let work = async |permit: Permit| {
        let users = restart::owed_after(own, due);
        let note =
            Script::new(r#"[ -s "$OWED" ] || echo 1 >"$OWED"; printf '%s\n' "$@" >>"$OWED""#)
                .var("OWED", OWED);
        if !users.is_empty() {
            target.write(permit, note.args(users)).await?;
        }
        for due @ Due { held, authority } in due {
            if let Some(credential) = due.through_api(own) {
                through_api::reissue(site, permit, &own.host, credential).await?;
                continue;
            }
            let Some(authority) = authority else {
                target
                    .write(permit, Script::new(r#"rm -f "$1" "${1%.crt}.key""#).args([&held.path]))
                    .await?;
                continue;
            };
            let draft = Draft::renewal(&authority.certificate, &held.certificate, now)?;
            let signed =
                certs::sign(&authority.host.target, permit, &authority.key_path, draft).await;
            // Flattened, so that the signer's lost connection is not taken for this host's.
            let pem = signed
                .map_err(|error| {
                    anyhow::anyhow!("cannot sign on {}: {error:#}", authority.host.name)
                })?
                .to_pem();
            let script = Script::new(include_str!("replace.sh"))
                .var("FILE", &held.path)
                .flag("IN_KUBECONFIG", held.is_in_kubeconfig);
            target
                .write(
                    permit,
                    script.var(
                        "CERTIFICATE",
                        if held.is_in_kubeconfig { BASE64_STANDARD.encode(pem) } else { pem },
                    ),
                )
                .await?;
        }
        Ok(())
    };
    own.host
        .change("renew certificates", due.iter().map(|due| due.summary(now)).collect(), work)
        .await
}
