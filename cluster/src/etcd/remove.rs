//! `muster etcd remove`.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use muster_runner::{Host, Stopped};
use muster_tasks::{Changes, Facts, Script, Unreachable};
use url::Url;

use super::control::{Control, Member, check_quorum, is_at, names_of};
use super::endpoints;
use super::service::{Model, SETTINGS, UNIT};
use crate::cluster::share_an_authority;
use crate::errand::Errand;
use crate::patience::until;
use crate::settings::Read;
use crate::site::Site;

struct Removal<'a> {
    site: &'a Site<'a>,
    host: &'a Host,
    control: Control,
    names: Vec<String>,
    /// `None` if an earlier run got that far.
    own: Option<Member>,
    others: Vec<Member>,
}

impl Errand<'_> {
    pub async fn remove_etcd_member(&self, name: &str) -> Result<()> {
        let (site, host) = (self.site().await?, self.fleet.host(self.run, name)?);
        self.locked_on_hosts(Some(&site.cluster), self.core_hosts_in_reach().await?, async {
            let Ok(removal) = host.look("survey", Removal::plan(&site, &host)).await else {
                return Ok(());
            };
            // A failure has been reported.
            removal.carry_out().await.or(Ok(()))
        })
        .await
    }
}

impl<'a> Removal<'a> {
    async fn plan(site: &'a Site<'a>, host: &'a Host) -> Result<Self> {
        let (control, mut names) = (Control::find(site, host).await?, names_of(site, host));
        let facts = host
            .target
            .read(Facts::probe())
            .await
            .map(|found| Facts::parse(&found))
            .unwrap_or_default();
        names.extend(
            facts
                .interfaces
                .iter()
                .filter(|(address, _)| !address.is_loopback())
                .map(|(address, _)| address.to_string()),
        );
        let stated = site.vars(&host.name)?.filled("etcd_member_name")?;
        let members = control.members().await?;
        let by_address = members.iter().any(|member| member.is_at(&names));
        let is_it = |member: &Member| {
            if by_address {
                member.is_at(&names)
            } else {
                Some(&member.name) == stated.as_ref() && !member.is_healthy
            }
        };
        let (own, others): (Vec<_>, Vec<_>) = members.into_iter().partition(is_it);
        let known: Vec<_> = site
            .fleet
            .hosts(site.run, &site.fleet.etcd, &[])?
            .iter()
            .flat_map(|other| names_of(site, other))
            .collect();
        if let Some(stray) = others
            .iter()
            .find(|member| own.is_empty() && !member.is_healthy && !member.is_at(&known))
        {
            bail!(
                "no member has its address, and the member {} is not healthy and is no listed host's; if that is it, set its ip or etcd_member_name",
                stray.title()
            );
        }
        ensure!(own.len() < 2, "several members have its addresses");
        ensure!(
            control.0.signer.is_some(),
            "no other healthy member has the key of etcd's CA, so its copy may be the last; copy that key to another member first"
        );
        check_quorum(others.iter().filter(|member| !member.is_learner), "without it")?;
        let own = own.into_iter().next();
        ensure!(
            own.is_some() || super::check_health(host).await.is_err(),
            "it runs a healthy etcd, but no member of this cluster's has its address; check its ip in the inventory"
        );
        Ok(Self { site, host, control, names, own, others })
    }

    async fn carry_out(&self) -> Result<(), Stopped> {
        let Self { site, host, control, .. } = self;
        if self.own.is_some() {
            control.snapshot().await?;
        }
        let own_urls = self.own.iter().flat_map(|own| &own.client_urls);
        let is_its = |url: &String| {
            own_urls.clone().any(|own| own == url)
                || Url::parse(url).is_ok_and(|url| is_at(&url, &self.names))
        };
        let staying: Vec<_> = self
            .others
            .iter()
            .filter(|member| !member.is_learner)
            .filter_map(|member| member.client_urls.first().cloned())
            .collect();
        let without_it = |mut all: Vec<String>| {
            all.retain(|url| !is_its(url));
            if all.is_empty() { staying.clone() } else { all }
        };
        // First, so that no API server is left asking a member that is gone.
        endpoints::update(site, host, &without_it).await?;
        site.run.phase("remove the member");
        let leave = async |permit| {
            let (own, heir) = self
                .own
                .as_ref()
                .zip(self.others.iter().find(|member| member.is_healthy))
                .context("there is no member to take over")?;
            control.relieve(permit, own, heir).await?;
            let gone = async || match control
                .members()
                .await?
                .iter()
                .any(|member| member.id() == own.id())
            {
                true => control.tell(permit, &["member", "remove", &own.id()]).await,
                false => Ok(()),
            };
            until(host, Duration::from_secs(60), "etcd to let it go", gone).await?;
            until(host, Duration::from_secs(60), "etcd to be healthy", async || {
                super::check_health(&control.0.host).await
            })
            .await
        };
        host.change(
            "leave etcd",
            self.own.iter().map(|own| format!("remove the member {}", own.title())).collect(),
            leave,
        )
        .await?;
        host.task("retire its service", async { Ok(((), self.retire().await?)) }).await?;
        host.warn(
            "take it out of the group etcd, and out of any network plugin's list of etcd endpoints",
        );
        Ok(())
    }

    /// Its data is set aside, not deleted. The CA's key goes, being for members only.
    async fn retire(&self) -> Result<Changes> {
        const PROBE: &str =
            r#"[ ! -f "$1" ] || { field settings; cat "$1"; field authority; cat "$2"; }; :"#;
        const RETIRE: &str = r#"systemctl disable -q --now etcd; ! systemctl -q is-active etcd || fail "etcd does not stop"
            [ ! -d "$DATA/member" ] || mv "$DATA/member" "$DATA/removed-$(date +%Y-%m-%d_%H:%M:%S)" || exit
            rm -f "$FOLDER"/member-*.pem "$FOLDER"/admin-*.pem; [ -e /etc/kubernetes/kubelet.conf ] || rm -f "$FOLDER"/node-*.pem
            rm -f "$@"; systemctl daemon-reload"#;
        let (host, etcd, model) = (self.host, &self.control.0, Model::read(&self.control).await?);
        let found = match host
            .target
            .read(Script::new(PROBE).args([SETTINGS, &model.authority_path()]))
            .await
        {
            Err(error) if error.is::<Unreachable>() => {
                host.warn("it cannot be reached, so it keeps etcd's data and the CA's key; if it ever comes back, run this again");
                return Ok(Changes::default());
            }
            found => found?,
        };
        let trusted =
            muster_tasks::certs::Certificate::all_in(found.bytes("authority").unwrap_or_default())
                .unwrap_or_default();
        if !found.has("settings") || !share_an_authority(&trusted, &etcd.trusted) {
            return Ok(Changes::default());
        }
        let (data, folder) = (
            found.setting("settings", "ETCD_DATA_DIR").unwrap_or_else(|| model.data_folder()),
            model.certificate_folder(),
        );
        if let Some(permit) = self.site.run.gate().pass() {
            let files =
                etcd.signer.iter().map(|signer| signer.key_path.as_str()).chain([UNIT, SETTINGS]);
            host.target
                .write(
                    permit,
                    Script::new(RETIRE).var("DATA", &data).var("FOLDER", &folder).args(files),
                )
                .await?;
        }
        Ok(Changes {
            summaries: vec![format!(
                "stop etcd, set its data aside in {data}, and delete its settings, the members' keys and the CA's"
            )],
            files: Vec::new(),
        })
    }
}
