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
use crate::fleet::canvass;
use crate::site::Site;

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

/// `body` runs on a member's host, and may ask any member as that one.
pub(super) fn as_member(
    instance: Instance,
    body: &'static str,
    functions: &'static str,
    patience_seconds: u32,
) -> Script {
    Script::new(body)
        .using(functions)
        .using(include_str!("running.sh"))
        .var("UNIT", instance.name())
        .var("PATIENCE", patience_seconds)
}

/// If no member can tell, each host of the group `etcd` is listed with why.
pub async fn members(site: &Site<'_>) -> Result<Vec<EtcdMember>> {
    let hosts = site.fleet.hosts(site.run, &site.fleet.etcd, &site.fleet.control_plane)?;
    let mut silent = Vec::new();
    let list_main = async |host: &Host| list(host, Instance::Main).await;
    for (host, answer) in canvass(&hosts, list_main, |_| true, Duration::ZERO).await {
        match answer {
            Ok(members) => {
                let mut all = with_health(host, Instance::Main, members).await?;
                all.extend(events_members(site, host).await?);
                return Ok(all);
            }
            Err(error) if site.fleet.etcd.is_empty() || site.fleet.etcd.contains(&host.name) => {
                let detail = Some(format!("{error:#}"));
                silent.push(EtcdMember {
                    name: host.name.clone(),
                    detail,
                    ..EtcdMember::default()
                });
            }
            Err(_) => {}
        }
    }
    Ok(silent)
}

/// None, unless `host` is set up to run the etcd for events.
async fn events_members(site: &Site<'_>, host: &Host) -> Result<Vec<EtcdMember>> {
    if !has_events_service(host).await? {
        return Ok(Vec::new());
    }
    let hosts = site.fleet.hosts(site.run, from_ref(&host.name), &site.fleet.etcd)?;
    let list_events = async |host: &Host| list(host, Instance::Events).await;
    for (host, answer) in canvass(&hosts, list_events, |_| true, Duration::ZERO).await {
        if let Ok(members) = answer {
            return with_health(host, Instance::Events, members).await;
        }
    }
    Ok(vec![EtcdMember {
        name: Instance::Events.name().into(),
        detail: Some("none of its members answers".into()),
        ..EtcdMember::default()
    }])
}

/// Whether the host is set up to run the etcd for events, be it running or not.
pub(super) async fn has_events_service(host: &Host) -> Result<bool> {
    const PROBE: &str = r#"[ -f "$1" ] || exit 0
        if systemctl -q is-enabled "$2" || systemctl -q is-active "$2"; then field present; fi"#;
    let settings = Instance::Events.settings_path();
    let probe = Script::new(PROBE).args([&settings, Instance::Events.name()]);
    Ok(host.target.read(probe).await?.has("present"))
}

async fn list(host: &Host, instance: Instance) -> Result<Vec<Member>> {
    let request = r#"field list
        ask "$url" 'POST /v3/cluster/member/list HTTP/1.0\r\nContent-Length: 2\r\n\r\n{}'; true"#;
    let found = host.target.read(as_member(instance, request, "", 8)).await?;
    Ok(serde_json::from_str::<List>(&found.text("list"))
        .ok()
        .context("its etcd lists no members")?
        .members)
}

async fn with_health(
    host: &Host,
    instance: Instance,
    mut members: Vec<Member>,
) -> Result<Vec<EtcdMember>> {
    members.sort_by(|one, other| one.name.cmp(&other.name));
    let address =
        |member: &Member| Some(member.client_urls.first()?.split_once("://")?.1.to_owned());
    let script =
        r#"field health; for address; do echo "$address $(health_of "$address")" & done; wait"#;
    let found = host
        .target
        .read(as_member(instance, script, "", 3).args(members.iter().filter_map(address)))
        .await?;
    let answers = found.text("health");
    let judge = |member: Member| {
        let own = address(&member);
        let answer = answers
            .lines()
            .filter_map(|line| line.split_once(' '))
            .find(|(from, _)| Some(*from) == own.as_deref());
        let detail = match answer.and_then(|(_, json)| serde_json::from_str::<Value>(json).ok()) {
            Some(answer) if answer["health"] == "true" => None,
            Some(answer) => {
                Some(answer["reason"].as_str().unwrap_or("it says that it is not").to_owned())
            }
            None if own.is_none() => Some("it has never started".to_owned()),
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
    Ok(members.into_iter().map(judge).collect())
}
