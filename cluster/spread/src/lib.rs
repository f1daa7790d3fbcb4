//! Internal to muster: `muster spread`, which runs one Deployment over several clusters. All of its
//! state is kept in the clusters.
//!
//! This crate knows nothing of hosts.

mod balance;
mod cluster;
mod context;
mod corefile;
mod dns;
mod manifests;
mod options;
mod replica_status;
mod shares;

use anyhow::{Context, Result, ensure};
use futures::future::join_all;
use muster_cluster_api::{Api, each, is_dns_name};
use muster_events::{Kind, Status};
use muster_runner::Run;
use muster_tasks::{Changes, Unreachable};

use self::cluster::{Record, TargetCluster};
use self::context::Spread;
use self::corefile::Names;
pub use self::manifests::MAX_REPLICAS;
use self::manifests::{Manifest, Name};
pub use self::options::{SpreadAction, SpreadOptions};
pub use self::shares::Destination;

/// Runs `muster spread`.
pub async fn spread(run: &Run, options: &SpreadOptions) -> Result<()> {
    let apis = connect(options).await?;
    let manifests = manifests::read(&options.files, &default_namespace(options, &apis)?)?;
    let deployments = deployments(options, &manifests)?;
    let (first, _) = deployments.first().context("the manifests hold no Deployment")?;
    let owner = Name {
        name: options.name.clone().unwrap_or(first.name.name.clone()),
        ..first.name.clone()
    };
    ensure!(is_dns_name(&owner.name), "'{}' cannot name a spread; see --name", owner.name);
    let clusters = options.destinations.iter().zip(apis).map(|(destination, api)| TargetCluster {
        run,
        context: &destination.context,
        api,
        owner: &owner,
        clock_ahead: 0.into(),
        is_up: false.into(),
        record: None.into(),
    });
    let spread =
        Spread { run, options, manifests: &manifests, deployments, clusters: clusters.collect() };

    run.phase("survey the clusters");
    let if_down =
        if options.action == SpreadAction::Delete { Status::Unreachable } else { Status::Ignored };
    spread.for_each_cluster(async |cluster| cluster.reach(if_down).await).await;
    ensure!(
        spread.clusters.iter().any(|cluster| cluster.is_up.get()),
        Unreachable("no cluster can be reached".into())
    );
    spread
        .for_each_cluster(async |cluster| {
            cluster.attempt("read its record", cluster.read_record()).await
        })
        .await;
    match options.action {
        SpreadAction::Apply => spread.apply().await,
        SpreadAction::Delete => spread.delete().await,
        SpreadAction::Status => {
            spread.report_shares().await;
            if spread.clusters.iter().any(|cluster| cluster.recorded().corefile.is_some()) {
                spread.report_names(&spread.names().await);
            }
            Ok(())
        }
    }
}

/// Builds an API client for each destination, without contacting any cluster.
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
    manifests.iter().filter(|manifest| manifest.name.is_deployment()).map(with_total).collect()
}

impl Spread<'_> {
    async fn for_each_cluster<T>(&self, work: impl AsyncFn(&TargetCluster<'_>) -> T) -> Vec<T> {
        join_all(self.clusters.iter().map(|cluster| work(cluster))).await
    }

    fn wanted(&self) -> Record {
        let objects = self.manifests.iter().map(|manifest| manifest.name.clone()).collect();
        Record { objects, corefile: self.options.corefile.clone() }
    }

    /// Returns the record of what is wanted, plus what the cluster has from earlier runs.
    fn merged_record(&self, cluster: &TargetCluster<'_>) -> Record {
        let earlier = cluster.recorded();
        let mut record = self.wanted();
        let dropped: Vec<_> =
            earlier.objects.into_iter().filter(|name| !record.objects.contains(name)).collect();
        record.objects.extend(dropped);
        Record { corefile: earlier.corefile.or(record.corefile), ..record }
    }

    async fn apply(&self) -> Result<()> {
        self.check().await?;
        self.run.phase("spread the replicas");
        self.for_each_cluster(async |cluster| {
            cluster.task("apply the manifests", self.apply_other_objects(cluster)).await
        })
        .await;
        let should_write = self.run.gate().pass().is_some();
        if should_write && self.clusters.iter().any(|cluster| !cluster.is_up.get()) {
            self.publish_without_down_clusters().await;
        }
        let (is_rolled_out, unplaced) = self.balance().await;
        // Prune only after the rollout. Until then the old pods may need the objects that are to be
        // deleted, or may be all that is running.
        if is_rolled_out || !should_write {
            self.for_each_cluster(async |cluster| {
                cluster.task("delete what the manifests no longer have", self.prune(cluster)).await
            })
            .await;
        }
        self.report_names(&self.publish().await);
        ensure!(unplaced.is_empty(), "no cluster can take {}", unplaced.join(", or "));
        Ok(())
    }

    /// Checks the manifests in every cluster. An error in a cluster that does not have the spread
    /// yet stops everything. An error in one that already has it does not, so that the others can
    /// take over.
    async fn check(&self) -> Result<()> {
        let services: Vec<_> = dns::services(self.manifests).collect();
        if let Some(map) = &self.options.corefile {
            dns::path_of(map).context("--corefile")?;
            ensure!(!services.is_empty(), "--dns: the manifests hold no Service with a selector");
            for Manifest { body, place, .. } in &services {
                if body["spec"]["type"] == "NodePort"
                    && each(&body["spec"]["ports"]).any(|port| port["nodePort"].is_null())
                {
                    self.run.warn(format!(
                        "{place}: without a nodePort each cluster chooses its own, and a DNS name \
                         does not give the port"
                    ));
                }
            }
        }
        let names =
            services.iter().map(|service| (dns::name_of(&service.name), [].into())).collect();
        let may_proceed = self.for_each_cluster(async |cluster| {
            let was_up = cluster.is_up.get();
            let check = async {
                cluster.check(self.manifests).await?;
                if let Some(map) = &self.options.corefile {
                    cluster.publish(map, &names, false).await?;
                    cluster.warn_of_node_caches().await;
                }
                Ok(Changes::default())
            };
            cluster.task("check", check).await;
            cluster.is_up.get() == was_up || cluster.record.borrow().is_some()
        });
        let may_proceed = may_proceed.await.into_iter().all(|may_proceed| may_proceed);
        ensure!(
            may_proceed && self.clusters.iter().any(|cluster| cluster.is_up.get()),
            "nothing was changed"
        );
        Ok(())
    }

    /// Applies everything but the Deployments, and writes the record.
    async fn apply_other_objects(&self, cluster: &TargetCluster<'_>) -> Result<Changes> {
        let (namespaces, others): (Vec<_>, Vec<_>) =
            self.manifests.iter().partition(|manifest| manifest.name.kind == "Namespace");
        let apply = async |manifests: Vec<&Manifest>| {
            let mut changes = Changes::default();
            for Manifest { name, body, place } in
                manifests.into_iter().filter(|manifest| !manifest.name.is_deployment())
            {
                changes
                    .append(cluster.apply(name, body, true).await.with_context(|| place.clone())?);
            }
            anyhow::Ok(changes)
        };
        let mut changes = apply(namespaces).await?;
        cluster.write_record(self.merged_record(cluster)).await?;
        changes.append(apply(others).await?);
        Ok(changes)
    }

    async fn prune(&self, cluster: &TargetCluster<'_>) -> Result<Changes> {
        let mut earlier = cluster.recorded();
        let wanted = self.wanted();
        // Objects are also compared by uid, because one object may be named through several
        // versions of its kind, and a cluster-scoped one through any namespace.
        earlier.objects.retain(|name| !wanted.objects.contains(name));
        let kept =
            cluster.uids(if earlier.objects.is_empty() { &[] } else { &wanted.objects }).await?;
        let mut changes = cluster.delete(&earlier.objects, &kept).await?;
        if let Some(map) = earlier.corefile.filter(|map| Some(map) != wanted.corefile.as_ref()) {
            changes.append(cluster.publish(&map, &Names::new(), true).await?);
        }
        cluster.write_record(wanted).await?;
        Ok(changes)
    }

    async fn delete(&self) -> Result<()> {
        self.run.phase("delete the spread");
        let delete = async |cluster: &TargetCluster<'_>| {
            let record = self.merged_record(cluster);
            let mut changes = Changes::default();
            if let Some(map) = &record.corefile {
                changes.append(cluster.publish(map, &Names::new(), true).await?);
            }
            changes.append(
                cluster
                    .delete(&[vec![cluster.record_name()], record.objects].concat(), &[])
                    .await?,
            );
            Ok(changes)
        };
        self.for_each_cluster(async |cluster| {
            cluster.task("delete its objects", delete(cluster)).await
        })
        .await;
        Ok(())
    }

    async fn names(&self) -> Names {
        let mut names = Names::new();
        for Manifest { name, .. } in dns::services(self.manifests) {
            let found = self.for_each_cluster(async |cluster| {
                cluster.attempt("find the addresses", cluster.addresses(name)).await
            });
            let all = names.entry(dns::name_of(name)).or_default();
            for address in found.await.into_iter().flatten().flatten() {
                if !all.insert(address) {
                    self.run.warn(format!(
                        "{address} is an address of {} in two clusters; if their pod ranges \
                         overlap, make it a NodePort",
                        name.title()
                    ));
                }
            }
        }
        names
    }

    /// Publishes the names early, so that clients stop using a cluster that is down while its
    /// replicas are replaced. If a name would be left with no address, the old addresses stay.
    /// Failures are ignored, so that they do not keep a cluster from taking over.
    async fn publish_without_down_clusters(&self) {
        let Some(map) = &self.options.corefile else { return };
        let names = self.names().await;
        if names.values().all(|addresses| !addresses.is_empty()) {
            let publish = async |cluster: &TargetCluster<'_>| {
                if cluster.is_up.get()
                    && let Ok(changes) = cluster.publish(map, &names, true).await
                {
                    cluster.task("publish the names", async { Ok(changes) }).await;
                }
            };
            self.for_each_cluster(publish).await;
        }
    }

    async fn publish(&self) -> Names {
        let Some(map) = &self.options.corefile else { return Names::new() };
        let names = self.names().await;
        self.for_each_cluster(async |cluster| {
            cluster.task("publish the names", cluster.publish(map, &names, true)).await
        })
        .await;
        names
    }

    fn report_names(&self, names: &Names) {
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
