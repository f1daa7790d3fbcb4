//! YurtHub on one host: a systemd service since OpenYurt 1.7, and a static pod before.

use anyhow::{Context, Result, ensure};
use muster_runner::Stopped;
use muster_tasks::modules::{File, Service};
use muster_tasks::{Changes, Module, Permit, Script};
use secrecy::ExposeSecret;
use serde_json::{Value, json};
use url::Url;

use super::Converter;
use super::wishes::Role;
use crate::api::text;
use crate::layout::{UNITS, Wishes};
use crate::patience::until;
use crate::programs::{self, Fetching, Installed, Program, References, Source, Wish};
use crate::scale::join_config;
use crate::settings::{Read, map_of};
use crate::version::Version;
use crate::yaml;

pub const SERVICE_SINCE: Version = Version(1, 7, 0);
const BOOTSTRAP: &str = "/var/lib/yurthub/bootstrap-hub.conf";

pub enum Hub {
    Service { command: String, download: Option<(Source, Fetching)>, bin_dir: String },
    StaticPod { manifest: String, server: Url },
}

impl Hub {
    pub async fn plan(
        on: &Converter<'_>,
        role: &Role,
        version: Version,
        (wishes, installed): (&Wishes, &Installed),
        server: &Url,
    ) -> Result<Self> {
        let mut flags = vec![
            format!("--node-name={}", on.worker.name),
            format!("--server-addr={}", server.as_str().trim_end_matches('/')),
            format!("--working-mode={}", role.mode()),
        ];
        flags.extend(role.pool.iter().map(|pool| format!("--nodepool-name={pool}")));
        if version < SERVICE_SINCE {
            ensure!(
                on.site.cluster.has_kubeadm,
                "YurtHub {version} needs a bootstrap token, and this cluster takes none"
            );
            flags.push(format!("--bootstrap-file={BOOTSTRAP}"));
            let pod = static_pod(on, role, version, wishes, flags).await?;
            return Ok(Self::StaticPod { manifest: yaml::write(&pod)?, server: server.clone() });
        }
        ensure!(
            role.pool.is_some(),
            "YurtHub {version} does not start without a NodePool; name one with muster_nodepool"
        );
        let bin_dir = wishes.settings.bin_dir.clone();
        let program = installed.final_path(Program::Yurthub, &bin_dir);
        let command = format!(
            "{program} {} --bootstrap-mode=kubeletcertificate --bind-address=127.0.0.1 --namespace=kube-system --v=2",
            flags.join(" ")
        );
        if installed.path(Program::Yurthub).is_some() {
            return Ok(Self::Service { command, download: None, bin_dir });
        }
        let vars = wishes
            .vars
            .with_overrides(map_of([("muster_yurthub_version", version.to_string().into())]));
        let fetching = Fetching::read(&vars, &wishes.settings.proxy)?;
        let nobody = References::default();
        let can_lend = on
            .references
            .lender
            .as_ref()
            .is_none_or(|lender| lender.installed.path(Program::Yurthub).is_some());
        let wish = Wish {
            host: &on.worker.host,
            vars: &vars,
            installed,
            references: if can_lend { on.references } else { &nobody },
            kubernetes: on.site.cluster.version,
            fetching: &fetching,
            depot: on.depot,
        };
        let source = Source::plan(Program::Yurthub, &wish).await?;
        Ok(Self::Service { command, download: Some((source, fetching)), bin_dir })
    }

    /// It ends with the hub healthy and ready.
    pub async fn start(&self, on: &Converter<'_>) -> Result<(), Stopped> {
        let host = &on.worker.host;
        let cluster = &on.site.cluster;
        if let Self::Service { download: Some((source, fetching)), bin_dir, .. } = self {
            let work = async |permit| {
                on.step(permit, "note_installed").await?;
                programs::install(
                    host,
                    permit,
                    std::slice::from_ref(source),
                    bin_dir,
                    (on.depot, fetching),
                    cluster.version,
                    true,
                )
                .await
            };
            host.change("install YurtHub", vec![source.summary()], work).await?;
        }
        let work = async {
            let changes = match self {
                Self::Service { command, .. } => start_service(on, command).await?,
                Self::StaticPod { manifest, server } => start_pod(on, manifest, server).await?,
            };
            Ok(((), changes))
        };
        host.task("start YurtHub", work).await
    }
}

/// The cluster's own template if it has one, so that yurt-manager finds the pod as it would make it.
async fn static_pod(
    on: &Converter<'_>,
    role: &Role,
    version: Version,
    wishes: &Wishes,
    flags: Vec<String>,
) -> Result<Value> {
    let name =
        if role.is_edge { "yurt-static-set-yurt-hub" } else { "yurt-static-set-yurt-hub-cloud" };
    let template = on.site.cluster.api.config_entry("kube-system", name, "yurthub").await?;
    let is_the_cluster_s = template.is_some();
    let mut pod = yaml::read(template.as_deref().unwrap_or(include_str!("yurthub.yml")))
        .with_context(|| format!("the ConfigMap kube-system/{name}"))?;
    let container =
        pod.pointer_mut("/spec/containers/0").filter(|container| container["command"].is_array());
    let container = container
        .with_context(|| format!("the pod in the ConfigMap kube-system/{name} has no command"))?;
    let usual = (!is_the_cluster_s).then(|| format!("openyurt/yurthub:v{version}"));
    wishes
        .vars
        .filled("muster_yurthub_image")?
        .or(usual)
        .into_iter()
        .for_each(|image| container["image"] = image.into());
    let name_of = |flag: &str| flag.split('=').next().map(String::from);
    if let Value::Array(words) = &mut container["command"] {
        words.retain(|word| flags.iter().all(|flag| name_of(flag) != name_of(text(word))));
        words.extend(flags.into_iter().map(Value::from));
    }
    Ok(pod)
}

async fn start_service(on: &Converter<'_>, command: &str) -> Result<Changes> {
    let target = &on.worker.host.target;
    let files = [
        File::new(format!("{UNITS}/yurthub.service"), include_str!("yurthub.service")),
        File::new(
            format!("{UNITS}/yurthub.service.d/10-yurthub.conf"),
            format!("[Service]\nExecStart={}\n", command.replace('%', "%%")),
        ),
    ];
    let mut changes =
        target.converge_all(&files.each_ref().map(|file| file as &dyn Module)).await?;
    let inputs = vec![format!("{UNITS}/yurthub.service.d")];
    changes.append(
        target
            .converge(&Service {
                unit: "yurthub.service",
                running: true,
                inputs,
                inputs_changed: !changes.is_empty(),
            })
            .await?,
    );
    if on.site.run.gate().pass().is_some() {
        await_health(on).await?;
    }
    Ok(changes)
}

/// The hub gets a certificate of its own, with a token that lasts no longer than that takes.
async fn start_pod(on: &Converter<'_>, manifest: &str, server: &Url) -> Result<Changes> {
    let target = &on.worker.host.target;
    let cluster = &on.site.cluster;
    let pod = File::new("/etc/kubernetes/manifests/yurthub.yaml", manifest);
    let Some(permit): Option<Permit> = on.site.run.gate().pass() else {
        return target.converge(&pod).await;
    };
    on.step(permit, "note_folder").await?;
    let expires = cluster.now() + on.limit.as_secs() as i64 + 300;
    let token = on.tokens.create(&cluster.api, permit, &on.worker.name, expires).await?;
    on.site.run.keep_secret(token.text.expose_secret());
    let started = async {
        let bootstrap =
            yaml::write(&join_config::discovery(cluster, server, token.text.expose_secret()))?;
        let mut changes = target.converge(&File::new(BOOTSTRAP, bootstrap).secret(true)).await?;
        changes.append(target.converge(&pod).await?);
        await_health(on).await.map(|()| changes)
    }
    .await;
    on.tokens.delete(&cluster.api, permit, &token.id).await.ok();
    started
}

async fn await_health(on: &Converter<'_>) -> Result<()> {
    let host = &on.worker.host;
    let is_ready =
        async || host.target.read(Script::new(include_str!("health.sh"))).await.map(drop);
    let Err(error) = until(host, on.limit, "YurtHub to be ready", is_ready).await else {
        return Ok(());
    };
    const LOG: &str = "field log; { journalctl -q --no-pager -o cat -u yurthub; cat /var/log/pods/kube-system_yurt-hub*/*/*.log; } | tail -n 6";
    let log = host.target.read(Script::new(LOG)).await?.filled("log");
    Err(anyhow::anyhow!(
        "{error:#}{}",
        log.map(|log| format!("\nYurtHub says:\n{log}")).unwrap_or_default()
    ))
}

/// The kubelet's way to it.
pub fn kubeconfig() -> Result<String> {
    yaml::write(&json!({
        "apiVersion": "v1", "kind": "Config", "current-context": "default-context",
        "clusters": [{ "name": "default-cluster", "cluster": { "server": "http://127.0.0.1:10261" } }],
        "contexts": [{ "name": "default-context", "context": { "cluster": "default-cluster", "namespace": "default", "user": "default-auth" } }],
    }))
}
