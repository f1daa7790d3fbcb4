//! Finding a healthy API server and connecting to it, whatever the order of the inventory.

use std::net::IpAddr;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use muster_cluster_api::Api;
use muster_cluster_node::cluster::share_an_authority;
use muster_cluster_node::host::embedded_certificates;
use muster_cluster_node::urls::without_last_slash;
use muster_events::{Kind, Status};
use muster_runner::{Host, Run};
use muster_tasks::certs::Certificate;
use muster_tasks::{Fields, Script, Unreachable};

use super::cluster::Cluster;
use crate::fleet::{Fleet, GRACE, query_hosts};

const TASK: &str = "find the control plane";

/// A host whose API server is healthy.
pub struct ControlPlane {
    pub host: Host,
    pub port: u16,
    /// The CA certificates with which that API server verifies etcd.
    pub etcd_authorities: Option<Vec<Certificate>>,
}

struct Candidate {
    control_plane: ControlPlane,
    api: Api,
    clock_ahead: i64,
    authorities: Vec<Certificate>,
    has_kubelet_env: bool,
}

/// Reads the cluster through `kubeconfig`, or else through one of the inventory's hosts other than
/// `avoids`.
pub async fn find_cluster(
    run: &Run,
    fleet: &Fleet,
    kubeconfig: Option<&Path>,
    avoids: Option<&str>,
) -> Result<(Cluster, Option<ControlPlane>)> {
    let (cluster, control_plane, through) = match kubeconfig {
        Some(path) => {
            let read = async {
                let api = Api::from_kubeconfig(path).await?;
                let clock_ahead = api.readiness().await?;
                Cluster::read(api, clock_ahead, false).await
            };
            let through = path.display().to_string();
            (read.await.with_context(|| format!("--kubeconfig {through}"))?, None, through)
        }
        None => {
            let Candidate { control_plane, api, clock_ahead, has_kubelet_env, .. } =
                choose_control_plane(run, fleet, avoids).await?;
            let through = control_plane.host.name.clone();
            (Cluster::read(api, clock_ahead, has_kubelet_env).await?, Some(control_plane), through)
        }
    };
    run.emit(Kind::ClusterFound {
        kubernetes: cluster.spec.version.to_string(),
        endpoint: without_last_slash(&cluster.spec.endpoint).to_owned(),
        through,
    });
    Ok((cluster, control_plane))
}

/// Like [`find_cluster`], for work that can do without the API. If the API is down, this warns and
/// returns `None`.
pub async fn find_if_up(run: &Run, fleet: &Fleet, kubeconfig: Option<&Path>) -> Option<Cluster> {
    let find = async {
        if kubeconfig.is_some() {
            return Ok(find_cluster(run, fleet, kubeconfig, None).await?.0);
        }
        let hosts = fleet.hosts(run, &fleet.control_plane, &[])?;
        let answers = query_hosts(&hosts, examine, |_| true, Duration::ZERO)
            .await
            .into_iter()
            .map(|(_, answer)| answer);
        let chosen =
            answers.reduce(Result::or).context("the inventory has no control-plane host")??;
        Cluster::read(chosen.api, chosen.clock_ahead, chosen.has_kubelet_env).await
    };
    find.await.inspect_err(|error| run.warn(format!("the API is down: {error:#}"))).ok()
}

/// Checks that the host's API server is ready.
pub async fn check_api_server(host: &Host) -> Result<()> {
    examine(host).await.map(drop)
}

/// Checks that the host's API server is ready, and that its controller manager and scheduler run.
pub async fn check_health(host: &Host) -> Result<()> {
    const RUNNING: &str = concat!(
        "for name in kube-controller kube-scheduler; do ",
        r#"grep -qsx $name /proc/[0-9]*/comm || fail "no $name runs"; done"#
    );
    examine(host).await?;
    host.target.read(Script::new(RUNNING)).await.map(drop)
}

/// Whether the API server is down, as tested on the host itself. A failed request of muster's would
/// not prove that, since the cause may be an expired `admin.conf`.
pub async fn is_api_server_down(host: &Host) -> Result<bool> {
    Ok(host.target.read(Script::new(include_str!("control_plane_down.sh"))).await?.has("down"))
}

/// Connects to the API through one control-plane host.
pub async fn api_through(host: &Host) -> Result<Api> {
    Ok(examine(host).await?.api)
}

/// A client for the API server that `host` will run. It connects on first use.
pub async fn future_api(host: &Host, kubeconfig: &str, port: u16) -> Result<Api> {
    tunnelled(host, kubeconfig, "127.0.0.1".into(), port).await
}

async fn tunnelled(host: &Host, kubeconfig: &str, address: String, port: u16) -> Result<Api> {
    let connection = host.connection.clone();
    let open_tunnel = move || {
        let connection = connection.clone();
        let address = address.clone();
        async move { connection.tunnel(&address, port).await }
    };
    Api::tunnelled(kubeconfig, open_tunnel).await
}

async fn choose_control_plane(run: &Run, fleet: &Fleet, avoids: Option<&str>) -> Result<Candidate> {
    let started = Instant::now();
    let mut healthy = Vec::new();
    let mut errors = Vec::new();
    let etcd_only: Vec<_> =
        fleet.etcd.iter().filter(|name| !fleet.control_plane.contains(name)).cloned().collect();
    for names in [&fleet.control_plane, &etcd_only] {
        let mut hosts = fleet.hosts(run, names, &[])?;
        hosts.retain(|host| Some(host.name.as_str()) != avoids);
        for (host, answer) in query_hosts(&hosts, examine, |_| true, GRACE).await {
            match answer {
                Ok(candidate) => healthy.push(candidate),
                Err(error) => errors.push((host.clone(), error)),
            }
        }
        if !healthy.is_empty() {
            break;
        }
    }
    let mut healthy = healthy.into_iter();
    let Some(chosen) = healthy.next() else {
        return Err(report_none_healthy(&errors, started.elapsed()));
    };
    let host = &chosen.control_plane.host;
    if let Some(other) =
        healthy.find(|other| !share_an_authority(&other.authorities, &chosen.authorities))
    {
        bail!(
            "{} and {} are control planes of different clusters: their CAs differ",
            host.name,
            other.control_plane.host.name
        );
    }
    for (skipped, error) in
        errors.iter().filter(|(host, _)| fleet.control_plane.contains(&host.name))
    {
        skipped.warn(format!("skipped as a control plane: {error:#}"));
    }
    host.report(TASK, Status::Ok, Vec::new(), started.elapsed());
    Ok(chosen)
}

fn report_none_healthy(errors: &[(Host, anyhow::Error)], took: Duration) -> anyhow::Error {
    const REMEDY: &str =
        "list a control-plane host in kube_control_plane or etcd, or give --kubeconfig";
    for (host, error) in errors {
        host.fail(TASK, error, took);
    }
    if !errors.is_empty() && errors.iter().all(|(_, error)| error.is::<Unreachable>()) {
        return Unreachable("no control-plane host can be reached".into()).into();
    }
    anyhow!("no healthy control plane was found; {REMEDY}")
}

async fn examine(host: &Host) -> Result<Candidate> {
    let found = host.target.read(Script::new(include_str!("control_plane.sh"))).await?;
    let port =
        found.setting("flags", "secure-port").and_then(|port| port.parse().ok()).unwrap_or(6443);
    let (api, clock_ahead) = connect_to_api(host, &found, port).await?;
    let etcd_authorities = found.bytes("etcd-ca").and_then(|pem| Certificate::all_in(pem).ok());
    Ok(Candidate {
        control_plane: ControlPlane { host: host.clone(), port, etcd_authorities },
        has_kubelet_env: found.has("kubelet-env"),
        api,
        clock_ahead,
        authorities: embedded_certificates(&found.text("kubeconfig"), "certificate-authority-data"),
    })
}

/// Connects to the host's API server through an SSH tunnel, or straight from this machine if sshd
/// forbids forwarding. Also returns how many seconds the server's clock is ahead.
async fn connect_to_api(host: &Host, found: &Fields, port: u16) -> Result<(Api, i64)> {
    let kubeconfig = found.text("kubeconfig");
    let bind_address =
        found.setting("flags", "bind-address").and_then(|address| address.parse::<IpAddr>().ok());
    let local = bind_address.filter(|address| !address.is_unspecified());
    let local = local.map_or_else(|| "127.0.0.1".to_owned(), |address| address.to_string());
    let ready = async |api: Api| Ok::<_, anyhow::Error>((api.clone(), api.readiness().await?));

    let tunnelled = tunnelled(host, &kubeconfig, local, port).await?;
    let tunnel_error = match ready(tunnelled).await {
        Err(error) if format!("{error:#}").contains(muster_runner::FORWARDING_FORBIDDEN) => error,
        result => return result.context("its API server is not healthy"),
    };
    let host_address = host.connection.address().map(|address| (address, port));
    match ready(Api::direct(&kubeconfig, host_address).await?).await {
        Ok(connected) => Ok(connected),
        Err(_) => ready(Api::direct(&kubeconfig, None).await?).await.with_context(|| {
            format!("{tunnel_error}, and the API server cannot be reached directly")
        }),
    }
}
