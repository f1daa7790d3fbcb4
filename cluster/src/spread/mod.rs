//! `muster spread`: one Deployment over several clusters. All that it remembers is in the clusters.

mod balance;
mod corefile;
mod dns;
mod load;
mod manifests;
mod member;
mod shares;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::future::join_all;
use muster_events::{Kind, Status};
use muster_runner::{ExitCode, Run};
use muster_tasks::{Changes, Unreachable};

use self::corefile::Names;
pub use self::manifests::MOST_REPLICAS;
use self::manifests::{Manifest, Name};
use self::member::{Member, Record};
pub use self::shares::Destination;
use crate::api::{Api, each};
use crate::outcome::until_interrupted;
use crate::settings::is_dns_name;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SpreadAction {
    Apply,
    Status,
    Delete,
}

pub struct SpreadOptions {
    pub action: SpreadAction,
    pub files: Vec<PathBuf>,
    pub kubeconfig: Option<PathBuf>,
    pub destinations: Vec<Destination>,
    pub name: Option<String>,
    pub namespace: Option<String>,
    pub replicas: Option<u32>,
    /// With `--dns`, CoreDNS's ConfigMap.
    pub corefile: Option<String>,
    /// How long a pod may be unschedulable.
    pub patience: Duration,
    pub timeout: Duration,
}

struct Spread<'a> {
    run: &'a Run,
    options: &'a SpreadOptions,
    manifests: &'a [Manifest],
    /// Each with its replicas in all.
    deployments: Vec<(&'a Manifest, u32)>,
    members: Vec<Member<'a>>,
}

pub async fn spread(run: &Run, options: &SpreadOptions) -> ExitCode {
    run.finish(until_interrupted(run, phases(run, options)).await)
}

async fn phases(run: &Run, options: &SpreadOptions) -> Result<()> {
    let apis = connect(options).await?;
    let manifests = manifests::read(&options.files, &default_namespace(options, &apis)?)?;
    let deployments = deployments(options, &manifests)?;
    let (first, _) = deployments.first().context("the manifests hold no Deployment")?;
    let owner = Name {
        name: options.name.clone().unwrap_or(first.name.name.clone()),
        ..first.name.clone()
    };
    ensure!(is_dns_name(&owner.name), "'{}' cannot name a spread; see --name", owner.name);
    let members = options.destinations.iter().zip(apis).map(|(destination, api)| Member {
        run,
        context: &destination.context,
        api,
        owner: &owner,
        clock_ahead: 0.into(),
        is_up: false.into(),
        record: None.into(),
    });
    let spread =
        Spread { run, options, manifests: &manifests, deployments, members: members.collect() };

    run.phase("survey the clusters");
    let if_down =
        if options.action == SpreadAction::Delete { Status::Unreachable } else { Status::Ignored };
    spread.everywhere(async |member| member.reach(if_down).await).await;
    ensure!(
        spread.members.iter().any(|member| member.is_up.get()),
        Unreachable("no cluster can be reached".into())
    );
    spread
        .everywhere(async |member| member.attempt("read its record", member.read_record()).await)
        .await;
    match options.action {
        SpreadAction::Apply => spread.apply().await,
        SpreadAction::Delete => spread.delete().await,
        SpreadAction::Status => {
            spread.tell_shares().await;
            if spread.members.iter().any(|member| member.recorded().corefile.is_some()) {
                spread.tell_names(&spread.names().await);
            }
            Ok(())
        }
    }
}

/// Contacts no cluster.
async fn connect(options: &SpreadOptions) -> Result<Vec<Api>> {
    let mut apis: Vec<Api> = Vec::new();
    for Destination { context, .. } in &options.destinations {
        let api = Api::from_context(options.kubeconfig.as_deref(), context).await;
        let api = api.with_context(|| format!("--to {context}"))?;
        ensure!(
            apis.iter().all(|other| other.server != api.server),
            "--to {context}: an earlier --to names the same cluster"
        );
        apis.push(api);
    }
    Ok(apis)
}

fn default_namespace(options: &SpreadOptions, apis: &[Api]) -> Result<String> {
    let first = apis.first().map(Api::namespace).unwrap_or_default();
    let agree = apis.iter().all(|api| api.namespace() == first);
    let namespace = options.namespace.clone().or(agree.then(|| first.into()));
    namespace.context("the contexts have different namespaces; choose one with --namespace")
}

fn deployments<'a>(
    options: &SpreadOptions,
    manifests: &'a [Manifest],
) -> Result<Vec<(&'a Manifest, u32)>> {
    let with_total = |manifest: &'a Manifest| {
        let total = options.replicas.map_or_else(|| manifest.replicas(), Ok)?;
        if options.action == SpreadAction::Apply {
            shares::check_bounds(total, &options.destinations)
                .with_context(|| format!("{}: {}", manifest.place, manifest.name.title()))?;
        }
        Ok((manifest, total))
    };
    manifests.iter().filter(|own| own.name.is_deployment()).map(with_total).collect()
}

impl Spread<'_> {
    async fn everywhere<T>(&self, work: impl AsyncFn(&Member<'_>) -> T) -> Vec<T> {
        join_all(self.members.iter().map(|member| work(member))).await
    }

    fn wanted(&self) -> Record {
        let objects = self.manifests.iter().map(|own| own.name.clone()).collect();
        Record { objects, corefile: self.options.corefile.clone() }
    }

    /// What is wanted, and what the cluster has from earlier runs.
    fn with_earlier(&self, member: &Member<'_>) -> Record {
        let earlier = member.recorded();
        let mut record = self.wanted();
        let dropped: Vec<_> =
            earlier.objects.into_iter().filter(|name| !record.objects.contains(name)).collect();
        record.objects.extend(dropped);
        Record { corefile: earlier.corefile.or(record.corefile), ..record }
    }

    async fn apply(&self) -> Result<()> {
        self.check().await?;
        self.run.phase("spread the replicas");
        self.everywhere(async |member| {
            member.task("apply the manifests", self.lay_out(member)).await
        })
        .await;
        let is_real = self.run.gate().pass().is_some();
        if is_real && self.members.iter().any(|member| !member.is_up.get()) {
            self.publish_survivors().await;
        }
        let (is_rolled_out, unplaced) = self.balance().await;
        // Until then the old pods may need what is to go, or be all that runs.
        if is_rolled_out || !is_real {
            self.everywhere(async |member| {
                member.task("delete what the manifests no longer have", self.prune(member)).await
            })
            .await;
        }
        self.tell_names(&self.publish().await);
        ensure!(unplaced.is_empty(), "no cluster can take {}", unplaced.join(", or "));
        Ok(())
    }

    /// A fault in a cluster that the spread is new to stops everything. One in a cluster that
    /// already has it must not keep the others from taking over.
    async fn check(&self) -> Result<()> {
        let services: Vec<_> = dns::services(self.manifests).collect();
        if let Some(map) = &self.options.corefile {
            dns::path_of(map).context("--corefile")?;
            ensure!(!services.is_empty(), "--dns: the manifests hold no Service with a selector");
            for Manifest { body, place, .. } in &services {
                if body["spec"]["type"] == "NodePort"
                    && each(&body["spec"]["ports"]).any(|port| port["nodePort"].is_null())
                {
                    self.run.warn(format!("{place}: without a nodePort each cluster chooses its own, and a name tells no port"));
                }
            }
        }
        let names =
            services.iter().map(|service| (dns::name_of(&service.name), [].into())).collect();
        let is_sound = self.everywhere(async |member| {
            let was_up = member.is_up.get();
            let check = async {
                member.check(self.manifests).await?;
                if let Some(map) = &self.options.corefile {
                    member.publish(map, &names, false).await?;
                    member.warn_of_node_caches().await;
                }
                Ok(Changes::default())
            };
            member.task("check", check).await;
            member.is_up.get() == was_up || member.record.borrow().is_some()
        });
        let is_sound = is_sound.await.into_iter().all(|is_sound| is_sound);
        ensure!(
            is_sound && self.members.iter().any(|member| member.is_up.get()),
            "nothing was changed"
        );
        Ok(())
    }

    /// Everything but the Deployments.
    async fn lay_out(&self, member: &Member<'_>) -> Result<Changes> {
        let (namespaces, others): (Vec<_>, Vec<_>) =
            self.manifests.iter().partition(|own| own.name.kind == "Namespace");
        let apply = async |manifests: Vec<&Manifest>| {
            let mut changes = Changes::default();
            for Manifest { name, body, place } in
                manifests.into_iter().filter(|own| !own.name.is_deployment())
            {
                changes
                    .append(member.apply(name, body, true).await.with_context(|| place.clone())?);
            }
            anyhow::Ok(changes)
        };
        let mut changes = apply(namespaces).await?;
        member.write_record(self.with_earlier(member)).await?;
        changes.append(apply(others).await?);
        Ok(changes)
    }

    async fn prune(&self, member: &Member<'_>) -> Result<Changes> {
        let mut earlier = member.recorded();
        let wanted = self.wanted();
        // One object may be known by several versions of its kind, and one that has no namespace by any.
        earlier.objects.retain(|name| !wanted.objects.contains(name));
        let kept = member
            .identities(if earlier.objects.is_empty() { &[] } else { &wanted.objects })
            .await?;
        let mut changes = member.delete(&earlier.objects, &kept).await?;
        if let Some(map) = earlier.corefile.filter(|map| Some(map) != wanted.corefile.as_ref()) {
            changes.append(member.publish(&map, &Names::new(), true).await?);
        }
        member.write_record(wanted).await?;
        Ok(changes)
    }

    async fn delete(&self) -> Result<()> {
        self.run.phase("delete the spread");
        let delete = async |member: &Member<'_>| {
            let record = self.with_earlier(member);
            let mut changes = Changes::default();
            if let Some(map) = &record.corefile {
                changes.append(member.publish(map, &Names::new(), true).await?);
            }
            changes.append(
                member.delete(&[vec![member.record_name()], record.objects].concat(), &[]).await?,
            );
            Ok(changes)
        };
        self.everywhere(async |member| member.task("delete its objects", delete(member)).await)
            .await;
        Ok(())
    }

    async fn names(&self) -> Names {
        let mut names = Names::new();
        for Manifest { name, .. } in dns::services(self.manifests) {
            let found = self.everywhere(async |member| {
                member.attempt("find the addresses", member.addresses(name)).await
            });
            let all = names.entry(dns::name_of(name)).or_default();
            for address in found.await.into_iter().flatten().flatten() {
                if !all.insert(address) {
                    self.run.warn(format!("{address} is an address of {} in two clusters; if their pod ranges overlap, make it a NodePort", name.title()));
                }
            }
        }
        names
    }

    /// So that clients stop asking a cluster that is down while its replicas are replaced. Its
    /// addresses are better than none, and a failure here must not keep a cluster from taking over.
    async fn publish_survivors(&self) {
        let Some(map) = &self.options.corefile else { return };
        let names = self.names().await;
        if names.values().all(|addresses| !addresses.is_empty()) {
            let publish = async |member: &Member<'_>| {
                if member.is_up.get()
                    && let Ok(changes) = member.publish(map, &names, true).await
                {
                    member.task("publish the names", async { Ok(changes) }).await;
                }
            };
            self.everywhere(publish).await;
        }
    }

    async fn publish(&self) -> Names {
        let Some(map) = &self.options.corefile else { return Names::new() };
        let names = self.names().await;
        self.everywhere(async |member| {
            member.task("publish the names", member.publish(map, &names, true)).await
        })
        .await;
        names
    }

    fn tell_names(&self, names: &Names) {
        for (name, addresses) in names {
            let addresses = addresses.iter().map(ToString::to_string).collect();
            self.run.emit(Kind::NamePublished { name: name.clone(), addresses });
        }
    }
}

#[cfg(fuzzing)]
pub fn fuzz(text: &str) {
    let names = [("a.b".into(), [[192, 0, 2, 1].into()].into())].into();
    if let Ok(edited) = corefile::with_names(text, "a/b", &names) {
        assert!(corefile::with_names(&edited, "a/b", &names).is_ok_and(|again| again == edited));
    }
    drop((manifests::parse(text, "f", "default"), text.parse::<Destination>()));
}
