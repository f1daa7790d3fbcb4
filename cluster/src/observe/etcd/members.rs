//! etcd's own list of its members, and each one's health.

use std::slice::from_ref;
use std::time::Duration;

use anyhow::{Context, Result};
use muster_events::EtcdMember;
use muster_runner::Host;
use muster_tasks::Script;
use serde::Deserialize;
use serde_json::Value;

use super::instance::Instance;
use crate::fleet::query_hosts;
use crate::observe::snapshot::Snapshot;

#[derive(Deserialize)]
struct List {
    members: Vec<Member>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Member {
    name: String,
    #[serde(rename = "clientURLs")]
    client_urls: Vec<String>,
    #[serde(rename = "isLearner")]
    learner: bool,
}

/// Builds a script that runs `body` on a member's host. The script can send requests to any member
/// with the local member's certificate.
pub fn member_script(
    instance: Instance,
    body: &'static str,
    functions: &'static str,
    timeout_seconds: u32,
) -> Script {
    Script::new(body)
        .using(functions)
        .using(include_str!("running.sh"))
        .var("UNIT", instance.name())
        .var("TIMEOUT", timeout_seconds)
}

/// Like [`member_script`], with the function `etcdctl_at`.
pub fn etcdctl_script(instance: Instance, body: &'static str, timeout_seconds: u32) -> Script {
    member_script(instance, body, include_str!("etcdctl.sh"), timeout_seconds)
}

/// Lists etcd's members with their health. If no member can provide the list, returns an entry for
/// each host in the group `etcd`, with that host's error.
pub async fn members(snapshot: &Snapshot<'_>) -> Result<Vec<EtcdMember>> {
    Ok(members_by_instance(snapshot).await?.into_iter().flat_map(|(_, members)| members).collect())
}

/// Like [`members`], with the main etcd's and those of the etcd for events apart.
pub async fn members_by_instance(
    snapshot: &Snapshot<'_>,
) -> Result<Vec<(Instance, Vec<EtcdMember>)>> {
    let hosts =
        snapshot.fleet.hosts(snapshot.run, &snapshot.fleet.etcd, &snapshot.fleet.control_plane)?;
    let mut failed = Vec::new();
    let list_main = async |host: &Host| list(host, Instance::Main).await;
    for (host, result) in query_hosts(&hosts, list_main, |_| true, Duration::ZERO).await {
        match result {
            Ok(members) => {
                let main = with_health(host, Instance::Main, members).await?;
                let events = events_members(snapshot, host).await?;
                let mut all = vec![(Instance::Main, main), (Instance::Events, events)];
                all.retain(|(_, members)| !members.is_empty());
                return Ok(all);
            }
            Err(error)
                if snapshot.fleet.etcd.is_empty() || snapshot.fleet.etcd.contains(&host.name) =>
            {
                let detail = Some(format!("{error:#}"));
                failed.push(EtcdMember {
                    name: host.name.clone(),
                    detail,
                    ..EtcdMember::default()
                });
            }
            Err(_) => {}
        }
    }
    Ok(vec![(Instance::Main, failed)])
}

/// Lists the members of the etcd for events. The list is empty unless `host` is set up to run it.
async fn events_members(snapshot: &Snapshot<'_>, host: &Host) -> Result<Vec<EtcdMember>> {
    if !has_events_service(host).await? {
        return Ok(Vec::new());
    }
    let hosts = snapshot.fleet.hosts(snapshot.run, from_ref(&host.name), &snapshot.fleet.etcd)?;
    let list_events = async |host: &Host| list(host, Instance::Events).await;
    for (host, result) in query_hosts(&hosts, list_events, |_| true, Duration::ZERO).await {
        if let Ok(members) = result {
            return with_health(host, Instance::Events, members).await;
        }
    }
    Ok(vec![EtcdMember {
        name: Instance::Events.name().into(),
        detail: Some("none of its members answers".into()),
        ..EtcdMember::default()
    }])
}

/// The URLs at which the member on `host` serves clients. `None` if no member runs there.
pub async fn own_client_urls(host: &Host, instance: Instance) -> Result<Option<Vec<String>>> {
    const PROBE: &str = "field urls; setting advertise-client-urls ETCD_ADVERTISE_CLIENT_URLS";
    let probe = member_script(instance, PROBE, "", 8).flag("MAY_BE_ABSENT", true);
    let found = host.target.read(probe).await?;
    Ok(found.has("urls").then(|| found.text("urls").split(',').map(str::to_owned).collect()))
}

/// Whether the host is set up to run the etcd for events, even if that is not running now.
pub async fn has_events_service(host: &Host) -> Result<bool> {
    const PROBE: &str = r#"[ -f "$1" ] || exit 0
        if systemctl -q is-enabled "$2" || systemctl -q is-active "$2"; then field present; fi"#;
    let settings = Instance::Events.settings_path();
    let probe = Script::new(PROBE).args([&settings, Instance::Events.name()]);
    Ok(host.target.read(probe).await?.has("present"))
}

async fn list(host: &Host, instance: Instance) -> Result<Vec<Member>> {
    let request = r#"field list
        http_request "$url" 'POST /v3/cluster/member/list HTTP/1.0\r\nContent-Length: 2\r\n\r\n{}'; true"#;
    let found = host.target.read(member_script(instance, request, "", 8)).await?;
    let listed = serde_json::from_str::<List>(&found.text("list")).ok();
    Ok(listed.context("its etcd lists no members")?.members)
}

async fn with_health(
    host: &Host,
    instance: Instance,
    mut members: Vec<Member>,
) -> Result<Vec<EtcdMember>> {
    members.sort_by(|left, right| left.name.cmp(&right.name));
    let address =
        |member: &Member| Some(member.client_urls.first()?.split_once("://")?.1.to_owned());
    let script =
        r#"field health; for address; do echo "$address $(health_of "$address")" & done; wait"#;
    let probe = member_script(instance, script, "", 3).args(members.iter().filter_map(address));
    let found = host.target.read(probe).await?;
    let responses = found.text("health");
    let with_status = |member: Member| {
        let member_address = address(&member);
        let response = responses
            .lines()
            .filter_map(|line| line.split_once(' '))
            .find(|(from, _)| Some(*from) == member_address.as_deref());
        let detail = match response.and_then(|(_, json)| serde_json::from_str::<Value>(json).ok()) {
            Some(response) if response["health"] == "true" => None,
            Some(response) => {
                Some(response["reason"].as_str().unwrap_or("it says that it is not").to_owned())
            }
            None if member_address.is_none() => Some("it has never started".to_owned()),
            None => Some(format!("it does not answer {}", host.name)),
        };
        let Member { name, client_urls, learner } = member;
        EtcdMember {
            name,
            client_url: client_urls.into_iter().next(),
            healthy: detail.is_none(),
            learner,
            detail,
        }
    };
    Ok(members.into_iter().map(with_status).collect())
}
