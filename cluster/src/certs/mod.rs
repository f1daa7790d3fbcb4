//! `muster certs renew`. Each certificate is signed again with its existing key, subject and
//! usages. So renewal works with any layout, needs no API, and replaces the file with one rename.

mod installed;
mod plan;
mod restart;
mod through_api;

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use muster_cluster_api::Api;
use muster_cluster_node::rollout_record::is_unfinished;
use muster_events::Status;
use muster_runner::{Host, Stopped, map_in_forks};
use muster_tasks::certs::{self, Draft};
use muster_tasks::{Permit, Script, Unreachable};

use self::installed::PENDING_RESTARTS_FILE;
pub use self::installed::{CertificateFile, HostCertificates};
use self::plan::PlannedRenewal;
use self::restart::Renewal;
use crate::cluster::Cluster;
use crate::control_plane::find_if_up;
use crate::etcd;
use crate::rollout::{Change, Rollout, RolloutOptions, RolloutOutcome};
use crate::session::Session;
use crate::site::Site;
use crate::wait::until;

const COMMAND: &str = "certs renew";
const RECOVERY_TIMEOUT: Duration = Duration::from_secs(180);

pub struct RenewOptions {
    pub within: Duration,
    pub all: bool,
    pub rollout: RolloutOptions,
}

struct Survey {
    hosts: Vec<HostCertificates>,
    /// The current time, by the clock of a host that has a CA, or else by the API server's.
    now: i64,
    /// The Nodes on which an earlier run began a renewal and did not finish it.
    unfinished: BTreeSet<String>,
}

impl Survey {
    fn is_unfinished(&self, host_certs: &HostCertificates) -> bool {
        host_certs.node_name().is_some_and(|node| self.unfinished.contains(node))
    }
}

type HostPlan<'a> = (&'a HostCertificates, Vec<PlannedRenewal<'a>>);

impl Session<'_> {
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
            .map(|host_certs| host_certs.host.clone())
            .filter(|host| self.is_core(host))
            .collect();
        self.locked_on_hosts(cluster.as_ref(), core, async {
            // Survey again, because another run may have held the lock in the meantime.
            let survey = self.survey_certificates(Some(&survey), cluster.as_ref()).await?;
            let work = self.plan_renewals(&survey, options, false);
            self.renew_in_order(&survey, work, cluster.as_ref(), options.rollout).await
        })
        .await
    }

    fn is_core(&self, host: &Host) -> bool {
        self.fleet.control_plane.contains(&host.name) || self.fleet.etcd.contains(&host.name)
    }

    /// Reads the certificates on the selected hosts. The control-plane and etcd hosts are read even
    /// if `--limit` excludes them, because they have the CAs.
    async fn survey_certificates(
        &self,
        earlier: Option<&Survey>,
        cluster: Option<&Cluster>,
    ) -> Result<Survey> {
        let fleet = self.fleet;
        let hosts = fleet
            .hosts(self.run, &fleet.all_hosts, &[])?
            .into_iter()
            .filter(|host| self.is_core(host) || fleet.selected.contains(&host.name));
        let hosts = hosts.filter(|host| {
            earlier.is_none_or(|earlier| {
                earlier.hosts.iter().any(|host_certs| host_certs.host.name == host.name)
            })
        });
        let read = self.run.for_each(hosts, async |host| match earlier {
            None => host.read_only_task("survey", HostCertificates::read(fleet, &host)).await.ok(),
            Some(_) => HostCertificates::read(fleet, &host)
                .await
                .map_err(|error| host.fail("survey", &error, Duration::ZERO))
                .ok(),
        });
        let hosts: Vec<_> = read.await.into_iter().flatten().collect();
        let ca_host = hosts.iter().find(|host_certs| {
            self.is_core(&host_certs.host) && !host_certs.authorities.is_empty()
        });
        let has_direct_workers = hosts.iter().any(|host_certs| host_certs.is_direct);
        let api_time = cluster.filter(|_| has_direct_workers).map(Cluster::now);
        let Some(now) = ca_host.map(|host_certs| host_certs.now).or(api_time) else {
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
        report_errors: bool,
    ) -> Vec<HostPlan<'s>> {
        let authorities: Vec<_> = survey
            .hosts
            .iter()
            .filter(|host_certs| self.is_core(&host_certs.host))
            .flat_map(|host_certs| &host_certs.authorities)
            .collect();
        let selected = survey
            .hosts
            .iter()
            .filter(|host_certs| self.fleet.selected.contains(&host_certs.host.name));
        // A worker's name is needed for its selection, and may come from a slow lookup.
        let selections = map_in_forks(self.run.forks(), selected.clone(), |host_certs| {
            plan::select_renewals(self.fleet, host_certs, &authorities, options, survey.now)
        });
        let plan_host = |(host_certs, selection): (&'s HostCertificates, plan::Selection<'s>)| {
            let plan::Selection { to_renew, warnings, errors } = selection;
            for warning in warnings {
                host_certs.host.warn(warning);
            }
            if report_errors && !errors.is_empty() {
                let messages = errors.iter().map(|error| format!("{error:#}")).collect();
                host_certs.host.report("plan", Status::Failed, messages, Duration::ZERO);
            }
            let has_work = !to_renew.is_empty()
                || !host_certs.pending_restarts.is_empty()
                || survey.is_unfinished(host_certs);
            has_work.then_some((host_certs, to_renew))
        };
        selected.zip(selections).filter_map(plan_host).collect()
    }

    /// Renews etcd's certificates first, because the API servers need etcd. Then renews the control
    /// plane's, and last the workers', because the workers need the API servers.
    async fn renew_in_order<'w>(
        &self,
        survey: &Survey,
        work: Vec<HostPlan<'w>>,
        cluster: Option<&Cluster>,
        options: RolloutOptions,
    ) -> Result<()> {
        let plan = async |(host_certs, to_renew): HostPlan<'w>| {
            let is_core = self.is_core(&host_certs.host);
            Renewal::plan(host_certs, to_renew, survey.now, is_core).await
        };
        let planned = self.run.for_each(work, plan).await;
        let mut renewals: Vec<_> = planned.into_iter().flatten().collect();
        if self.renew_etcd(survey, &mut renewals).await?.is_err() {
            return Ok(());
        }
        let (mut servers, mut workers): (Vec<_>, Vec<_>) =
            renewals.into_iter().partition(|renewal| renewal.host_certs.runs_control_plane);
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
            if self.roll_out(survey, title, api, options, servers).await? == RolloutOutcome::Failed
            {
                for worker in &workers {
                    let why = vec!["it is left as it is, because the control plane failed".into()];
                    worker.host_certs.host.report(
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

    /// Applies `renewals`. Hosts on which nothing restarts are changed in parallel, and the others
    /// go through the rollout.
    async fn roll_out<'r>(
        &self,
        survey: &Survey,
        title: &str,
        api: Option<&'r Api>,
        options: RolloutOptions,
        renewals: Vec<Renewal<'r>>,
    ) -> Result<RolloutOutcome> {
        self.run.phase(title);
        let (restarting, others): (Vec<_>, Vec<_>) = (renewals.into_iter())
            .map(|renewal| Renewal { api, ..renewal })
            .partition(|renewal| renewal.restarts() || survey.is_unfinished(renewal.host_certs));
        self.run.for_each(&others, async |renewal| renewal.apply().await.ok()).await;
        let workers = self.fleet.nodes.len();
        Rollout { run: self.run, api, command: COMMAND, title, options, workers }
            .run(&restarting)
            .await
    }

    /// Takes etcd's certificates out of `renewals`, and replaces them one member at a time. etcd
    /// does not restart.
    async fn renew_etcd(
        &self,
        survey: &Survey,
        renewals: &mut [Renewal<'_>],
    ) -> Result<Result<(), Stopped>> {
        let now = survey.now;
        let core: Vec<_> =
            survey.hosts.iter().filter(|host_certs| self.is_core(&host_certs.host)).collect();
        let members: Vec<_> = core
            .iter()
            .filter(|host_certs| {
                self.fleet.etcd.is_empty() || self.fleet.etcd.contains(&host_certs.host.name)
            })
            .map(|host_certs| host_certs.host.clone())
            .collect();
        let has_expired = |item: &PlannedRenewal<'_>| {
            item.is_for_etcd() && item.cert_file.certificate.not_after <= now
        };
        let core_renewals = || renewals.iter().filter(|renewal| renewal.is_core);
        let has_expired_etcd_certificate =
            core_renewals().any(|renewal| renewal.to_renew.iter().any(has_expired));
        let touches_core = core_renewals().next().is_some();
        let mut healthy = Vec::new();
        for host in members.iter().filter(|_| touches_core) {
            healthy.extend(etcd::check_health(host).await.ok().map(|()| host));
        }
        ensure!(
            !touches_core || !healthy.is_empty() || has_expired_etcd_certificate,
            "etcd has no quorum, and no expired certificate explains that; repair it first"
        );

        self.run.phase("renew etcd's certificates");
        for Renewal { host_certs, to_renew, .. } in
            renewals.iter_mut().filter(|renewal| renewal.is_core)
        {
            let etcd_items: Vec<_> = to_renew.extract_if(.., |item| item.is_for_etcd()).collect();
            let is_healthy = async || {
                for host in &healthy {
                    etcd::check_health(host).await?;
                }
                Ok(())
            };
            let step = async {
                replace(host_certs, &etcd_items, now, None).await?;
                let wait =
                    until(&host_certs.host, RECOVERY_TIMEOUT, "etcd to be healthy", is_healthy);
                host_certs.host.read_only_task("check etcd's health", wait).await
            };
            if !etcd_items.is_empty() && step.await.is_err() {
                return Ok(Err(Stopped));
            }
        }
        Ok(Ok(()))
    }
}

async fn replace(
    host_certs: &HostCertificates,
    to_renew: &[PlannedRenewal<'_>],
    now: i64,
    site: Option<&Site<'_>>,
) -> Result<(), Stopped> {
    let target = &host_certs.host.target;
    let work = async |permit: Permit| {
        let restarts = restart::restarts_needed(host_certs, to_renew);
        let append = r#"[ -s "$PENDING" ] || echo 1 >"$PENDING"; printf '%s\n' "$@" >>"$PENDING""#;
        let record_restarts = Script::new(append).var("PENDING", PENDING_RESTARTS_FILE);
        if !restarts.is_empty() {
            target.write(permit, record_restarts.args(restarts)).await?;
        }
        for item @ PlannedRenewal { cert_file, authority } in to_renew {
            if let Some(credential) = item.through_api(host_certs) {
                through_api::reissue(site, permit, &host_certs.host, credential).await?;
                continue;
            }
            let Some(authority) = authority else {
                let delete = Script::new(r#"rm -f "$1" "${1%.crt}.key""#).args([&cert_file.path]);
                target.write(permit, delete).await?;
                continue;
            };
            let draft = Draft::renewal(&authority.certificate, &cert_file.certificate, now)?;
            let signed =
                certs::sign(&authority.host.target, permit, &authority.key_path, draft).await;
            // Flatten the error, so that a lost connection to the signing host is not mistaken for
            // a lost connection to this host.
            let pem = signed
                .map_err(|error| {
                    anyhow::anyhow!("cannot sign on {}: {error:#}", authority.host.name)
                })?
                .to_pem();
            let encoded =
                if cert_file.is_in_kubeconfig { BASE64_STANDARD.encode(pem) } else { pem };
            let script = Script::new(include_str!("replace.sh"))
                .var("FILE", &cert_file.path)
                .flag("IN_KUBECONFIG", cert_file.is_in_kubeconfig)
                .var("CERTIFICATE", encoded);
            target.write(permit, script).await?;
        }
        Ok(())
    };
    let summaries = to_renew.iter().map(|item| item.summary(now)).collect();
    host_certs.host.change("renew certificates", summaries, work).await
}
