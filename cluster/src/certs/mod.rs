//! `muster certs renew`. Each certificate is signed again with its own key, subject and uses, so it
//! serves any layout, needs no API, and is replaced by one rename.

mod holdings;
mod plan;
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
use crate::api::Api;
use crate::cluster::Cluster;
use crate::control_plane::{self, find_if_up};
use crate::errand::Errand;
use crate::etcd;
use crate::patience::until;
use crate::site::Site;

const RECOVERY: Duration = Duration::from_secs(180);

pub struct RenewOptions {
    pub within: Duration,
    pub all: bool,
}

struct Survey {
    hosts: Vec<Holdings>,
    /// By the clock of a CA's host, or else of the API server.
    now: i64,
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
            self.renew_in_order(&survey, self.plan_renewals(&survey, options, false)).await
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
        Ok(Survey { hosts, now })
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
            (!due.is_empty() || !own.owed.is_empty()).then_some((own, due))
        };
        survey
            .hosts
            .iter()
            .filter(|own| self.fleet.selected.contains(&own.host.name))
            .filter_map(of_one)
            .collect()
    }

    /// etcd first, since the API servers need it; then those; then the workers, which need them.
    async fn renew_in_order(&self, survey: &Survey, mut work: Vec<Work<'_>>) -> Result<()> {
        let (now, is_real) = (survey.now, self.run.gate().pass().is_some());
        let core: Vec<_> = survey.hosts.iter().filter(|own| self.is_core(&own.host)).collect();
        let members: Vec<_> = core
            .iter()
            .filter(|own| self.fleet.etcd.is_empty() || self.fleet.etcd.contains(&own.host.name))
            .map(|own| own.host.clone())
            .collect();
        let has_expired = |due: &Due<'_>| due.is_etcd_s() && due.held.certificate.not_after <= now;
        let rescues_etcd =
            work.iter().any(|(own, due)| self.is_core(&own.host) && due.iter().any(has_expired));
        let (mut healthy, touches_core) =
            (Vec::new(), work.iter().any(|(own, _)| self.is_core(&own.host)));
        for host in members.iter().filter(|_| touches_core) {
            healthy.extend(etcd::check_health(host).await.ok().map(|()| host));
        }
        ensure!(
            !touches_core || !healthy.is_empty() || rescues_etcd,
            "etcd has no quorum, and no expired certificate explains that; mend it first"
        );

        self.run.phase("renew etcd's certificates");
        for (own, due) in work.iter_mut().filter(|(own, _)| self.is_core(&own.host)) {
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
                return Ok(());
            }
        }

        self.run.phase("renew the control plane's certificates");
        let (servers, workers): (Vec<_>, Vec<_>) =
            work.iter().partition(|(own, _)| own.runs_control_plane);
        if renew_servers(&servers, now, is_real).await.is_err() {
            return Ok(());
        }

        self.run.phase("renew the workers' certificates");
        let cluster = match is_real && !workers.is_empty() {
            true => find_if_up(self.run, self.fleet, self.access.kubeconfig.as_deref()).await,
            false => None,
        };
        let site =
            cluster.map(|cluster| Site::of(self.run, self.fleet, cluster, None)).transpose()?;
        let on_worker = async |(own, due): &Work<'_>| {
            replace(own, due, now, site.as_ref()).await?;
            restart(own, due, site.as_ref().map(|site| &site.cluster.api), false).await
        };
        self.run.for_each(workers, async |work| on_worker(work).await.ok()).await;
        Ok(())
    }
}

/// Those that are down go first, and all at once: one's kubelet may reach the API only through another.
async fn renew_servers(servers: &[&Work<'_>], now: i64, is_real: bool) -> Result<(), Stopped> {
    let (mut up, mut down) = (Vec::new(), Vec::new());
    for work @ (own, _) in servers {
        if control_plane::check_health(&own.host).await.is_ok() {
            up.push(work)
        } else {
            down.push(work)
        }
    }
    for (own, due) in &down {
        replace(own, due, now, None).await?;
        restart(own, due, None, false).await?;
    }
    for (own, _) in down.iter().filter(|_| is_real) {
        own.host.look("wait for the API server", await_control_plane(&own.host)).await?;
    }
    for (own, due) in up {
        replace(own, due, now, None).await?;
        restart(own, due, None, true).await?;
    }
    Ok(())
}

fn users_of(own: &Holdings, due: &[Due<'_>]) -> BTreeSet<String> {
    let users = due.iter().filter_map(|due| due.held.user());
    users.filter(|user| own.runs_control_plane || *user == "kubelet").map(String::from).collect()
}

async fn replace(
    own: &Holdings,
    due: &[Due<'_>],
    now: i64,
    site: Option<&Site<'_>>,
) -> Result<(), Stopped> {
    let target = &own.host.target;
    let work = async |permit: Permit| {
        let users = users_of(own, due);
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

/// What this run or an earlier one owes. With `api`, the Node must then give a sign of life.
async fn restart(
    own: &Holdings,
    due: &[Due<'_>],
    api: Option<&Api>,
    awaits_control_plane: bool,
) -> Result<(), Stopped> {
    let host = &own.host;
    let read = async {
        Ok(host
            .target
            .read(Script::new(r#"field owed; cat "$OWED" 2>/dev/null; :"#).var("OWED", OWED))
            .await?
            .words("owed"))
    };
    let owed: BTreeSet<_> = host
        .look("find what uses them", read)
        .await?
        .into_iter()
        .skip(1)
        .chain(users_of(own, due))
        .collect();
    let work = async |permit: Permit| {
        host.target.write(permit, Script::new(include_str!("restart.sh")).args(&owed)).await?;
        let node = own
            .certificates
            .iter()
            .find_map(|held| held.certificate.common_name.strip_prefix("system:node:"));
        if let Some((api, node)) = api.zip(node) {
            let last = api.last_heartbeat(node).await?;
            let has_spoken = async || {
                ensure!(
                    api.last_heartbeat(node).await? != last
                        && api.node(node).await?.is_some_and(|node| node.ready),
                    "the Node {node} is not Ready"
                );
                Ok(())
            };
            until(host, RECOVERY, "the kubelet to reach the API server", has_spoken).await?;
        }
        if awaits_control_plane {
            await_control_plane(host).await?;
        }
        host.target.write(permit, Script::new(r#"rm -f "$OWED""#).var("OWED", OWED)).await.map(drop)
    };
    host.change(
        "restart what uses them",
        owed.iter().map(|program| format!("restart {program}")).collect(),
        work,
    )
    .await
}

async fn await_control_plane(host: &Host) -> Result<()> {
    until(host, RECOVERY, "its control plane to be healthy", async || {
        control_plane::check_health(host).await
    })
    .await
}
