//! `muster etcd add`: a new member, as a learner first.

use std::net::IpAddr;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use muster_runner::{Host, Stopped};
use muster_tasks::certs::{self, Draft, Pair, client_fault};
use muster_tasks::modules::File;
use muster_tasks::{Changes, Facts, Permit, Script};

use super::control::{Control, Member, names_of};
use super::endpoints;
use super::service::{Model, SETTINGS, UNIT};
use crate::errand::Errand;
use crate::patience::until;
use crate::settings::Read;
use crate::site::Site;

const CATCHING_UP: Duration = Duration::from_secs(600);

struct Addition<'a> {
    site: &'a Site<'a>,
    host: &'a Host,
    control: Control,
    model: Model,
    /// Where the others reach it, which may be through a NAT.
    address: IpAddr,
    own_address: IpAddr,
    name: String,
    others: Vec<Member>,
    /// If an earlier run got that far.
    own: Option<Member>,
}

impl Errand<'_> {
    pub async fn add_etcd_member(&self, name: &str) -> Result<()> {
        ensure!(
            self.fleet.etcd.iter().any(|own| own == name),
            "{name} is not in the group etcd; list it there first"
        );
        let (site, host) = (self.site().await?, self.fleet.host(self.run, name)?);
        self.locked_on_hosts(Some(&site.cluster), self.core_hosts_in_reach().await?, async {
            self.run.phase("add the member");
            let Ok(addition) = host.look("survey", Addition::plan(&site, &host)).await else {
                return Ok(());
            };
            // A failure has been reported.
            addition.carry_out().await.or(Ok(()))
        })
        .await
    }

    pub(super) async fn core_hosts_in_reach(&self) -> Result<Vec<Host>> {
        let hosts = self.fleet.hosts(self.run, &self.fleet.control_plane, &self.fleet.etcd)?;
        Ok(self
            .run
            .for_each(hosts, async |host| host.connect(Duration::ZERO).await.ok().map(|()| host))
            .await
            .into_iter()
            .flatten()
            .collect())
    }
}

impl<'a> Addition<'a> {
    async fn plan(site: &'a Site<'a>, host: &'a Host) -> Result<Self> {
        let control = Control::find(site, host).await?;
        ensure!(
            control.0.signer.is_some(),
            "no healthy member has the key of etcd's CA beside the CA's certificate"
        );
        let model = Model::read(&control).await?;
        let facts = Facts::parse(&host.target.read(Facts::probe()).await?);
        ensure!(
            facts.is_root && facts.systemd,
            "a member needs systemd, and muster needs root there"
        );
        ensure!(
            facts.architecture == model.architecture(),
            "it is {}, and {}, whose programs it would get, is {}",
            facts.architecture,
            model.host.name,
            model.architecture()
        );
        let address = site
            .listed(&host.name)
            .address
            .or(facts.default_address)
            .context("it has no default route; give it an ip in the inventory")?;
        let vars = site.vars(&host.name)?;
        let own_address = match vars.states(&["access_ip", "access_ip6"]) {
            true => vars
                .parsed(if address.is_ipv4() { "ip" } else { "ip6" }, |text| Ok(text.parse()?))?
                .or(facts.default_address)
                .unwrap_or(address),
            false => address,
        };
        ensure!(
            facts.has_address(&own_address),
            "the inventory's ip for it, {own_address}, is not one of its addresses"
        );
        let names = [names_of(site, host), vec![address.to_string()]].concat();
        let (own, others): (Vec<_>, Vec<_>) =
            control.members().await?.into_iter().partition(|member| member.is_at(&names));
        let own = own.into_iter().next();
        const STATE: &str = r#"has openssl || fail "it has no openssl"; [ ! -d "$1/member" ] || field data; ! grep -qsx etcd /proc/[0-9]*/comm || field data"#;
        let has_data =
            host.target.read(Script::new(STATE).args([model.data_folder()])).await?.has("data");
        ensure!(
            own.is_some() || !has_data,
            "it is no member, and yet runs an etcd or has data in {}; stop that and move it away",
            model.data_folder()
        );
        // A member that has voted and forgotten it could make etcd lose a write.
        let has_lost_data = own.as_ref().is_some_and(|own| !own.name.is_empty()) && !has_data;
        ensure!(
            !has_lost_data,
            "it is a member that has lost its data; run `muster etcd remove {}` first",
            host.name
        );
        if let Some(ill) = others
            .iter()
            .find(|member| !member.is_healthy)
            .filter(|_| own.as_ref().is_none_or(|own| own.is_learner))
        {
            anyhow::bail!(
                "the member {} is not healthy, and one more would put the quorum at risk; mend or remove it first",
                ill.title()
            );
        }
        let is_down = own.as_ref().is_some_and(|own| !own.is_learner && !own.is_healthy);
        ensure!(
            !is_down,
            "it is a member that is not healthy; mend it, or run `muster etcd remove {}` first",
            host.name
        );
        let is_free = |name: &String| others.iter().all(|member| member.name != *name);
        let stated = own
            .as_ref()
            .map(|own| own.name.clone())
            .filter(|name| !name.is_empty())
            .or(vars.filled("etcd_member_name")?);
        // kubespray numbers members by their places in the group.
        let place = site.fleet.etcd.iter().position(|own| *own == host.name).unwrap_or(0) + 1;
        let name = stated
            .or_else(|| (place..).map(|number| format!("etcd{number}")).find(is_free))
            .filter(is_free)
            .context("another member has its etcd_member_name")?;
        Ok(Self { site, host, control, model, address, own_address, name, others, own })
    }

    async fn carry_out(&self) -> Result<(), Stopped> {
        let host = self.host;
        if self.own.as_ref().is_none_or(|own| own.is_learner) {
            host.task("install etcd", self.install_programs()).await?;
            host.task("issue its certificates", self.issue_certificates()).await?;
            host.task("configure etcd", self.configure()).await?;
            if self.own.is_none() {
                self.control.snapshot().await?;
            }
            let summaries = vec![format!(
                "join etcd as the learner {}, and become a voter once it has caught up",
                self.name
            )];
            host.change("join etcd", summaries, async |permit| self.join(permit).await).await?;
        }
        let url = host
            .look("find its endpoint", async {
                self.model.url_at("ETCD_ADVERTISE_CLIENT_URLS", self.address)
            })
            .await?;
        let url = self.own.as_ref().and_then(|own| own.client_urls.first()).unwrap_or(&url);
        let with_it = |mut all: Vec<String>| {
            all.extend((!all.contains(url)).then(|| url.clone()));
            all
        };
        endpoints::update(self.site, host, &with_it).await?;
        if self.others.len() % 2 == 1 {
            self.site.run.warn(format!(
                "etcd now has {} members, and survives no more failures than with one fewer",
                self.others.len() + 1
            ));
        }
        Ok(())
    }

    /// The paths among `files` whose digests on the host are not as given.
    async fn lacking(&self, files: Vec<(String, String)>) -> Result<Vec<String>> {
        let probe = Script::new(
            r#"field digests; for path; do [ ! -f "$path" ] || digest sha256 "$path"; done"#,
        );
        let present = self
            .host
            .target
            .read(probe.args(files.iter().map(|(path, _)| path)))
            .await?
            .words("digests");
        Ok(files
            .into_iter()
            .filter(|(_, digest)| !present.contains(digest))
            .map(|(path, _)| path)
            .collect())
    }

    async fn copy_all(&self, files: Vec<(String, String)>, mode: &str) -> Result<Changes> {
        let mut changes = Changes::default();
        for path in self.lacking(files).await? {
            if let Some(permit) = self.site.run.gate().pass() {
                self.model.copy(permit, &path, self.host, mode).await?;
            }
            changes.summaries.push(format!("copy {path} from {}", self.model.host.name));
        }
        Ok(changes)
    }

    async fn install_programs(&self) -> Result<((), Changes)> {
        let programs = self.model.programs();
        let changes = self.copy_all(programs.clone(), "755").await?;
        // Before it is a member, when a program that cannot run there costs nothing.
        if let Some(((path, _), _)) = programs.first().zip(self.site.run.gate().pass()) {
            self.host
                .target
                .read(Script::new(r#""$1" --version"#).args([path]))
                .await
                .context("etcd does not run there")?;
        }
        Ok(((), changes))
    }

    async fn issue_certificates(&self) -> Result<((), Changes)> {
        let (Self { host, site, .. }, etcd) = (self, &self.control.0);
        let signer = etcd.signer.as_ref().context("no member has the key of etcd's CA")?;
        let (vars, folder, now) =
            (site.vars(&host.name)?, self.model.certificate_folder(), site.cluster.now());
        const RIVAL: &str =
            r#"[ ! -f "$1" ] || { field key; openssl pkey -in "$1" -passin pass: -pubout; }"#;
        let held = host.target.read(Script::new(RIVAL).args([&signer.key_path])).await?;
        let is_other_s = held.bytes("key").is_some_and(|pem| {
            certs::public_key_from_pem(pem).as_ref() != Some(&signer.authority.public_key)
        });
        ensure!(!is_other_s, "{} is the key of another CA", signer.key_path);
        let names = [
            self.address.to_string(),
            self.own_address.to_string(),
            host.name.clone(),
            "localhost".into(),
            "127.0.0.1".into(),
            "::1".into(),
        ];
        let mut changes = Changes::default();
        for kind in ["member", "admin"] {
            let stem = format!("{folder}/{kind}-{}", host.name);
            let pair = Pair { certificate: format!("{stem}.pem"), key: format!("{stem}-key.pem") };
            let state = pair.inspect(&host.target).await?;
            // One from before it joined may name another address.
            let is_good = state.chain.is_some_and(|chain| {
                chain.is_ok_and(|chain| {
                    client_fault(&chain, state.public_key.as_deref(), &etcd.trusted, now).is_none()
                })
            });
            if is_good && self.own.is_some() {
                continue;
            }
            if let Some(permit) = site.run.gate().pass() {
                let request = pair
                    .request(&host.target, permit, vars.required("certificates_key_size")?)
                    .await?;
                let common_name = format!("etcd-{kind}-{}", host.name);
                let draft = Draft::peer(
                    &signer.authority,
                    &request.public_key,
                    &common_name,
                    &names,
                    now,
                    vars.required("certificates_duration")?,
                )?;
                pair.install(
                    &host.target,
                    permit,
                    &certs::sign(&etcd.host.target, permit, &signer.key_path, draft)
                        .await?
                        .to_pem(),
                )
                .await?;
            }
            changes
                .summaries
                .push(format!("issue {}, signed on {}", pair.certificate, etcd.host.name));
        }
        changes.append(
            host.target.converge(&File::new(self.model.authority_path(), etcd.bundle())).await?,
        );
        let digest = etcd
            .host
            .target
            .read(Script::new(r#"field digest; digest sha256 "$1""#).args([&signer.key_path]))
            .await?
            .text("digest");
        changes.append(self.copy_all(vec![(signer.key_path.clone(), digest)], "600").await?);
        Ok(((), changes))
    }

    async fn configure(&self) -> Result<((), Changes)> {
        let settings = File::new(
            SETTINGS,
            self.model.settings_for(
                &self.host.name,
                &self.name,
                (self.address, self.own_address),
                &self.others,
            )?,
        )
        .mode(0o640);
        Ok((
            (),
            self.host
                .target
                .converge_all(&[&settings, &File::new(UNIT, self.model.unit())])
                .await?,
        ))
    }

    async fn join(&self, permit: Permit) -> Result<()> {
        let (control, host, peer_url) = (
            &self.control,
            self.host,
            self.model.url_at("ETCD_INITIAL_ADVERTISE_PEER_URLS", self.address)?,
        );
        let listed = async || {
            anyhow::Ok(
                control
                    .members()
                    .await?
                    .into_iter()
                    .find(|member| member.is_at(&[self.address.to_string()])),
            )
        };
        // etcd takes no change for some seconds after the last, and an answer that is lost may have been a yes.
        let added = async || match listed().await? {
            Some(_) => Ok(()),
            None => {
                control
                    .tell(
                        permit,
                        &["member", "add", &self.name, "--learner", "--peer-urls", &peer_url],
                    )
                    .await
            }
        };
        until(host, Duration::from_secs(60), "etcd to take a learner", added).await?;
        const START: &str = r#"mkdir -p -m 700 "$1" && systemctl daemon-reload && systemctl -q enable etcd && { systemctl reset-failed etcd; systemctl start --no-block etcd; }"#;
        host.target.write(permit, Script::new(START).args([self.model.data_folder()])).await?;
        let promoted = async || {
            let own = listed().await?.context("it is no longer a member")?;
            if own.is_learner {
                control.tell(permit, &["member", "promote", &own.id()]).await?;
            }
            super::check_health(host).await
        };
        until(host, CATCHING_UP, "it to catch up (journalctl -u etcd)", promoted).await
    }
}
