//! The members that the API servers use.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use muster_runner::{Host, Stopped};
use muster_tasks::modules::File;
use muster_tasks::{Changes, Script, Unreachable};
use url::Url;

use crate::cluster::Cluster;
use crate::patience::until;
use crate::site::Site;
use crate::{control_plane, yaml};

const MANIFEST: &str = "/etc/kubernetes/manifests/kube-apiserver.yaml";
const FLAG: &str = "--etcd-servers=";

/// As kubeadm's record has them. None for an etcd in its static pods.
pub fn endpoints_of(cluster: &Cluster) -> Vec<Url> {
    cluster.kubeadm.etcd["external"]["endpoints"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(|url| url.as_str()?.parse().ok())
        .collect()
}

fn listed_in(text: &str) -> Option<&str> {
    text.split_once(FLAG)?.1.split(|c: char| c.is_whitespace() || "\"'".contains(c)).next()
}

/// Changes each API server's list, one server at a time, and then kubeadm's, from which an upgrade would write them anew.
pub async fn update(
    site: &Site<'_>,
    subject: &Host,
    edit: &dyn Fn(Vec<String>) -> Vec<String>,
) -> Result<(), Stopped> {
    site.run.phase("update the API servers");
    for host in subject
        .look("list the API servers", async {
            site.fleet.hosts(site.run, &site.fleet.control_plane, &[])
        })
        .await?
    {
        host.task("update its etcd endpoints", update_one(&host, edit)).await?;
    }
    let (api, mut summaries) = (&site.cluster.api, Vec::new());
    let work = async {
        let text = until(subject, Duration::from_secs(60), "the API", async || {
            api.config_entry("kube-system", "kubeadm-config", "ClusterConfiguration").await
        })
        .await?;
        let mut config = yaml::read(&text.unwrap_or_default())?;
        let listed = config
            .pointer_mut("/etcd/external/endpoints")
            .context("kubeadm-config lists no etcd endpoints")?;
        let old: Vec<String> = serde_json::from_value(listed.clone())?;
        let new = edit(old.clone());
        if new != old {
            summaries.push(format!(
                "set etcd's endpoints in the ConfigMap kubeadm-config to {}",
                new.join(",")
            ));
            *listed = new.into();
            if let Some(permit) = site.run.gate().pass() {
                api.set_config_entry(
                    permit,
                    "kubeadm-config",
                    "ClusterConfiguration",
                    &yaml::write(&config)?,
                )
                .await?;
            }
        }
        Ok(((), Changes { summaries, files: Vec::new() }))
    };
    subject.task("update kubeadm's record", work).await
}

async fn update_one(
    host: &Host,
    edit: &dyn Fn(Vec<String>) -> Vec<String>,
) -> Result<((), Changes)> {
    let text = match host
        .target
        .read(Script::new(r#"[ ! -e "$1" ] || { field text; cat "$1"; }"#).args([MANIFEST]))
        .await
    {
        Ok(found) if found.has("text") => found,
        Ok(_) => return Ok(Default::default()),
        // It is often the very member that is being removed.
        Err(error) if error.is::<Unreachable>() => {
            host.warn("it cannot be reached, so its API server keeps its etcd endpoints; if it comes back, run this again");
            return Ok(Default::default());
        }
        Err(error) => return Err(error),
    };
    let text = String::from_utf8_lossy(text.bytes("text").unwrap_or_default()).into_owned();
    let old = listed_in(&text).with_context(|| format!("{MANIFEST} has no {FLAG}"))?;
    let new = edit(old.split(',').map(String::from).collect()).join(",");
    ensure!(!new.is_empty(), "it would be left with no etcd endpoint");
    let file =
        File::new(MANIFEST, text.replacen(&format!("{FLAG}{old}"), &format!("{FLAG}{new}"), 1));
    let changes =
        host.target.converge(&file.because(format!("its etcd endpoints become {new}"))).await?;
    // Even with nothing changed now, since a run that was cut short may have left it restarting.
    let serves = async || {
        const FLAGS: &str = r#"field flags; for name in $(grep -lsx kube-apiserver /proc/[0-9]*/comm); do tr '\0' ' ' <"${name%comm}cmdline"; echo; done; :"#;
        let running = host.target.read(Script::new(FLAGS)).await?.text("flags");
        ensure!(
            !running.is_empty() && running.lines().all(|flags| listed_in(flags) == Some(&new)),
            "the new one has not started"
        );
        control_plane::check_health(host).await
    };
    if host.run.gate().pass().is_some() {
        until(host, Duration::from_secs(300), "its API server to start with them", serves).await?;
    }
    Ok(((), changes))
}
