//! Finding a way to a healthy API server, whatever the order of the inventory.

use std::net::IpAddr;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use muster_events::{Kind, Status};
use muster_runner::{Host, Run};
use muster_tasks::certs::Certificate;
use muster_tasks::{Fields, Script, Unreachable};

use crate::api::Api;
use crate::cluster::{Cluster, share_an_authority};
use crate::fleet::{Fleet, GRACE, canvass};

const TASK: &str = "find the control plane";

/// A host whose API server is healthy.
pub struct ControlPlane {
    pub host: Host,
    pub port: u16,
    /// What that API server trusts etcd by.
    pub etcd_authorities: Option<Vec<Certificate>>,
}

struct Candidate {
    control_plane: ControlPlane,
    api: Api,
    clock_ahead: i64,
    authorities: Vec<Certificate>,
    has_kubelet_env: bool,
}

/// Reads the cluster through `kubeconfig`, or else through one of the inventory's hosts.
pub async fn find_cluster(
    run: &Run,
    fleet: &Fleet,
    kubeconfig: Option<&Path>,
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
                choose(run, fleet).await?;
            let through = control_plane.host.name.clone();
            (Cluster::read(api, clock_ahead, has_kubelet_env).await?, Some(control_plane), through)
        }
    };
    run.emit(Kind::ClusterFound {
        kubernetes: cluster.version.to_string(),
        endpoint: cluster.endpoint.as_str().trim_end_matches('/').to_owned(),
        through,
    });
    Ok((cluster, control_plane))
}

/// For work that can do without the API: that it is down is only a warning.
pub async fn find_if_up(run: &Run, fleet: &Fleet, kubeconfig: Option<&Path>) -> Option<Cluster> {
    let find = async {
        if kubeconfig.is_some() {
            return Ok(find_cluster(run, fleet, kubeconfig).await?.0);
        }
        let hosts = fleet.hosts(run, &fleet.control_plane, &[])?;
        let answers = canvass(&hosts, examine, |_| true, Duration::ZERO)
            .await
            .into_iter()
            .map(|(_, answer)| answer);
        let chosen =
            answers.reduce(Result::or).context("the inventory has no control-plane host")??;
        Cluster::read(chosen.api, chosen.clock_ahead, chosen.has_kubelet_env).await
    };
    find.await.inspect_err(|error| run.warn(format!("the API is down: {error:#}"))).ok()
}

/// That the host's API server is ready.
pub async fn check_api_server(host: &Host) -> Result<()> {
    examine(host).await.map(drop)
}

/// That the host's API server is ready, and that its controller manager and scheduler run.
pub async fn check_health(host: &Host) -> Result<()> {
    const RUNNING: &str = r#"for name in kube-controller kube-scheduler; do grep -qsx $name /proc/[0-9]*/comm || fail "no $name runs"; done"#;
    examine(host).await?;
    host.target.read(Script::new(RUNNING)).await.map(drop)
}

/// Whether the host itself finds its API server down. That muster cannot ask the server, as with an
/// expired `admin.conf`, is no sign of that.
pub async fn is_api_server_down(host: &Host) -> Result<bool> {
    Ok(host.target.read(Script::new(include_str!("control_plane_down.sh"))).await?.has("down"))
}

/// A way to the API through one control-plane host.
pub async fn api_through(host: &Host) -> Result<Api> {
    Ok(examine(host).await?.api)
}

async fn choose(run: &Run, fleet: &Fleet) -> Result<Candidate> {
    let started = Instant::now();
    let mut healthy = Vec::new();
    let mut faults = Vec::new();
    let etcd_only: Vec<_> =
        fleet.etcd.iter().filter(|name| !fleet.control_plane.contains(name)).cloned().collect();
    for names in [&fleet.control_plane, &etcd_only] {
        for (host, answer) in
            canvass(&fleet.hosts(run, names, &[])?, examine, |_| true, GRACE).await
        {
            match answer {
                Ok(candidate) => healthy.push(candidate),
                Err(error) => faults.push((host.clone(), error)),
            }
        }
        if !healthy.is_empty() {
            break;
        }
    }
    let mut healthy = healthy.into_iter();
    let Some(chosen) = healthy.next() else {
        return Err(none_healthy(&faults, started.elapsed()));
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
    for (passed_over, error) in
        faults.iter().filter(|(host, _)| fleet.control_plane.contains(&host.name))
    {
        passed_over.warn(format!("passed over as a control plane: {error:#}"));
    }
    host.report(TASK, Status::Ok, Vec::new(), started.elapsed());
    Ok(chosen)
}

fn none_healthy(faults: &[(Host, anyhow::Error)], took: Duration) -> anyhow::Error {
    const REMEDY: &str =
        "list a control-plane host in kube_control_plane or etcd, or give --kubeconfig";
    for (host, error) in faults {
        host.fail(TASK, error, took);
    }
    if !faults.is_empty() && faults.iter().all(|(_, error)| error.is::<Unreachable>()) {
        return Unreachable("no control-plane host can be reached".into()).into();
    }
    anyhow!("no healthy control plane was found; {REMEDY}")
}

async fn examine(host: &Host) -> Result<Candidate> {
    let found = host.target.read(Script::new(include_str!("control_plane.sh"))).await?;
    let port =
        found.setting("flags", "secure-port").and_then(|port| port.parse().ok()).unwrap_or(6443);
    let (api, clock_ahead) = reach(host, &found, port).await?;
    let etcd_authorities = found.bytes("etcd-ca").and_then(|pem| Certificate::all_in(pem).ok());
    Ok(Candidate {
        control_plane: ControlPlane { host: host.clone(), port, etcd_authorities },
        has_kubelet_env: found.has("kubelet-env"),
        api,
        clock_ahead,
        authorities: crate::node::embedded_certificates(
            &found.text("kubeconfig"),
            "certificate-authority-data",
        ),
    })
}

/// Through SSH; and where sshd forbids forwarding, straight from this machine.
async fn reach(host: &Host, found: &Fields, port: u16) -> Result<(Api, i64)> {
    let kubeconfig = found.text("kubeconfig");
    let bound =
        found.setting("flags", "bind-address").and_then(|address| address.parse::<IpAddr>().ok());
    let local = bound.filter(|address| !address.is_unspecified());
    let local = local.map_or_else(|| "127.0.0.1".to_owned(), |address| address.to_string());
    let ready = async |api: Api| Ok::<_, anyhow::Error>((api.clone(), api.readiness().await?));

    let tunnelled = Api::tunnelled(&kubeconfig, host.connection.clone(), local, port).await?;
    let refusal = match ready(tunnelled).await {
        Err(error) if format!("{error:#}").contains(muster_runner::FORWARDING_FORBIDDEN) => error,
        settled => return settled.context("its API server is not healthy"),
    };
    let own = host.connection.address().map(|address| (address, port));
    match ready(Api::direct(&kubeconfig, own).await?).await {
        Ok(reached) => Ok(reached),
        Err(_) => ready(Api::direct(&kubeconfig, None).await?)
            .await
            .with_context(|| format!("{refusal}, and the API server cannot be reached directly")),
    }
}
