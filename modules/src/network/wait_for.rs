//! `wait_for`.

use std::net::IpAddr;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use muster_inventory::regex::{self, Flags, Regex};
use muster_inventory::{Map, Value, map, text_from};
use muster_runner::FORWARDING_FORBIDDEN;
use muster_tasks::Unreachable;
use tokio::io::AsyncReadExt;
use tokio::time::{sleep, timeout, timeout_at};

use crate::catalogue::{Spec, module};
use crate::files::Also;
use crate::{Call, Reply};

pub const WAIT_FOR: Spec = module(
    "wait_for",
    "host=127.0.0.1 port:int path:path state:absent,drained,present,started,stopped=started timeout:float=300 \
     connect_timeout:float=5 delay:float sleep:float=1 search_regex exclude_hosts:list msg \
     active_connection_states:list=ESTABLISHED,FIN_WAIT1,FIN_WAIT2,SYN_RECV,SYN_SENT,TIME_WAIT",
    |call| Box::pin(wait_for(call)),
)
.without_check_mode();

/// In the order of the kernel's numbers for them.
const STATES: [&str; 6] =
    ["ESTABLISHED", "SYN_SENT", "SYN_RECV", "FIN_WAIT1", "FIN_WAIT2", "TIME_WAIT"];

async fn wait_for(call: &Call<'_>) -> Result<Reply> {
    let started = Instant::now();
    let state = call.word("state");
    let path = call.filled("path");
    let port = call
        .number("port")
        .filter(|port| *port != 0)
        .map(u16::try_from)
        .transpose()
        .context("port")?;
    ensure!(
        port.is_none() || path.is_none(),
        "port and path parameter can not both be passed to wait_for"
    );
    ensure!(
        path.is_none() || !["stopped", "drained"].contains(&state),
        "state={state} should only be used for checking a port in the wait_for module"
    );
    ensure!(state != "drained" || port.is_some(), "state=drained needs a port");
    ensure!(
        state == "drained" || !call.has("exclude_hosts"),
        "exclude_hosts should only be with state=drained"
    );
    for name in call.list("active_connection_states") {
        ensure!(
            STATES.contains(&name.as_str()),
            "unknown active_connection_state ({name}) defined"
        );
    }
    let is_awaited = ["present", "started"].contains(&state);
    let pattern = call
        .filled("search_regex")
        .map(|text| regex::compile(text, Flags { multiline: true, ..Flags::default() }))
        .transpose()?;
    // Ansible looks for the text only while it waits for something to be there.
    let pattern = pattern.filter(|_| is_awaited);
    let awaited = awaited(call, port);
    call.waiting_for(&awaited);
    sleep(call.seconds("delay")).await;
    let matched = loop {
        let time_left = call.seconds("timeout").saturating_sub(started.elapsed());
        if time_left.is_zero() && (path.is_some() || port.is_some()) {
            let usual = || format!("Timeout when waiting for {awaited}");
            let message = call.filled("msg").map_or_else(usual, str::to_owned);
            return Ok(Reply::failed(message).with("elapsed", started.elapsed().as_secs()));
        }
        let seen = match (path, port) {
            (Some(path), _) => call
                .look(path, if pattern.is_some() { Also::Content } else { Also::Nothing })
                .await
                .map(|look| look.entry.map(|_| text_from(&look.content.unwrap_or_default())))?,
            (_, Some(port)) if state == "drained" => is_in_use(call, port).await?.then(String::new),
            (_, Some(port)) => greeting(call, port, pattern.as_ref(), time_left).await?,
            _ => {
                sleep(call.seconds("timeout")).await;
                break groups(None, "");
            }
        };
        match seen {
            None if !is_awaited => break groups(None, ""),
            Some(text)
                if is_awaited
                    && pattern
                        .as_ref()
                        .is_none_or(|pattern| pattern.is_match(&text).unwrap_or(false)) =>
            {
                break groups(pattern.as_ref(), &text);
            }
            _ => sleep(call.seconds("sleep").max(Duration::from_millis(50))).await,
        }
    };
    let mut reply =
        Reply::new(false).with_all(matched).with("elapsed", started.elapsed().as_secs());
    reply.values.extend(map! { "state" => state, "port" => call.number("port"), "search_regex" => call.text("search_regex"), "path" => path });
    Ok(match path {
        Some(path) => reply.with_all(call.look(path, Also::Nothing).await?.summary()),
        None => reply,
    })
}

fn awaited(call: &Call<'_>, port: Option<u16>) -> String {
    let Some(place) = port
        .map(|port| format!("{}:{port}", call.word("host")))
        .or(call.filled("path").map(str::to_owned))
    else {
        return format!("{} s to pass", call.seconds("timeout").as_secs());
    };
    match (call.word("state"), call.filled("search_regex"), port) {
        ("drained", ..) => format!("{place} to drain"),
        ("stopped" | "absent", _, Some(_)) => format!("{place} to stop."),
        ("absent", ..) => format!("{place} to be absent."),
        (_, Some(pattern), _) => format!("search string {pattern} in {place}"),
        (.., None) => format!("file {place}"),
        _ => place,
    }
}

fn groups(pattern: Option<&Regex>, text: &str) -> Map {
    let mut numbered = Vec::new();
    let mut named = Map::new();
    if let Some((pattern, found)) =
        pattern.and_then(|pattern| Some((pattern, pattern.captures(text).ok()??)))
    {
        for (index, name) in pattern.capture_names().enumerate().skip(1) {
            let group = Value::from(found.get(index).map(|group| group.as_str()));
            named.extend(name.map(|name| (name.into(), group.clone())));
            numbered.push(group);
        }
    }
    map! { "match_groups" => numbered, "match_groupdict" => named }
}

/// `None` if nothing listens. With a pattern, what the server says until that matches.
async fn greeting(
    call: &Call<'_>,
    port: u16,
    pattern: Option<&Regex>,
    time_left: Duration,
) -> Result<Option<String>> {
    let deadline = tokio::time::Instant::now() + time_left;
    let patience = call.seconds("connect_timeout").max(Duration::from_secs(1));
    if !call.connection()?.tells_of_tunnels() {
        return greeting_by_tools(call, port, pattern.is_some(), patience).await;
    }
    let mut stream =
        match timeout(patience, call.connection()?.tunnel(call.word("host"), port)).await {
            Ok(Ok(stream)) => stream,
            Ok(Err(error)) if error.is::<Unreachable>() => return Err(error),
            Ok(Err(error)) if format!("{error:#}").contains(FORWARDING_FORBIDDEN) => {
                return greeting_by_tools(call, port, pattern.is_some(), patience).await;
            }
            _ => return Ok(None),
        };
    let mut said = Vec::new();
    while pattern.is_some_and(|pattern| !pattern.is_match(&text_from(&said)).unwrap_or(false))
        && said.len() < 1 << 20
    {
        if !matches!(timeout_at(deadline, stream.read_buf(&mut said)).await, Ok(Ok(1..))) {
            break;
        }
    }
    Ok(Some(text_from(&said)))
}

async fn greeting_by_tools(
    call: &Call<'_>,
    port: u16,
    reads: bool,
    patience: Duration,
) -> Result<Option<String>> {
    let script = call
        .script(include_str!("greeting.sh"))
        .flag("READ", reads)
        .var("SECONDS_ALLOWED", patience.as_secs());
    let found = call.probe(script.args([call.operand("host")?, &port.to_string()])).await?;
    Ok(found.bytes("said").map(text_from))
}

async fn is_in_use(call: &Call<'_>, port: u16) -> Result<bool> {
    const TABLES: &str = r#"field table; cat /proc/net/tcp /proc/net/tcp6 2>/dev/null
        for name; do field "host $name"; echo "$name"; ! has getent || getent ahosts "$name"; done; :"#;
    let excluded = call.operands("exclude_hosts")?;
    let found = call
        .probe(
            call.script(TABLES)
                .args(excluded.iter().map(String::as_str).chain([call.operand("host")?])),
        )
        .await?;
    let addresses = |name: &str| {
        found
            .words(&format!("host {name}"))
            .iter()
            .filter_map(|word| word.parse().ok())
            .collect::<Vec<IpAddr>>()
    };
    let (own, excluded): (_, Vec<_>) =
        (addresses(call.word("host")), excluded.iter().flat_map(|name| addresses(name)).collect());
    let active = call.list("active_connection_states");
    let counts = |line: &str| {
        let columns: Vec<_> = line.split_whitespace().collect();
        let (local, local_port) = socket(columns.get(1)?)?;
        let (peer, _) = socket(columns.get(2)?)?;
        let state = STATES.get(usize::from_str_radix(columns.get(3)?, 16).ok()?.checked_sub(1)?)?;
        let is_ours =
            local_port == port && own.iter().any(|own| own.is_unspecified() || *own == local);
        Some(is_ours && active.iter().any(|own| own == state) && !excluded.contains(&peer))
    };
    Ok(found.text("table").lines().any(|line| counts(line) == Some(true)))
}

/// The kernel prints an address as little-endian words.
fn socket(text: &str) -> Option<(IpAddr, u16)> {
    let (address, port) = text.split_once(':')?;
    let mut bytes = hex::decode(address).ok()?;
    bytes.chunks_mut(4).for_each(<[u8]>::reverse);
    let address = <[u8; 4]>::try_from(&bytes[..])
        .map(IpAddr::from)
        .or_else(|_| <[u8; 16]>::try_from(&bytes[..]).map(IpAddr::from))
        .ok()?;
    Some((address.to_canonical(), u16::from_str_radix(port, 16).ok()?))
}
