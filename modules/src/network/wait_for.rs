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

use crate::arguments::{HostPath, TextField, arguments, choices, ensure_no_dash, named};
use crate::catalogue::{Spec, module};
use crate::files::Extra;
use crate::{Call, Reply};

pub const WAIT_FOR: Spec = module!("wait_for", WaitForArgs, wait_for).without_check_mode();

arguments! {
    struct WaitForArgs {
        host: String = "127.0.0.1",
        port: Option<i64>,
        path: Option<HostPath>,
        state: State = State::Started,
        timeout: Duration = 300,
        connect_timeout: Duration = 5,
        delay: Option<Duration>,
        sleep: Duration = 1,
        search_regex: Option<String>,
        exclude_hosts: Option<Vec<String>>,
        msg: Option<String>,
        active_connection_states: Vec<String> =
            "ESTABLISHED,FIN_WAIT1,FIN_WAIT2,SYN_RECV,SYN_SENT,TIME_WAIT",
    }
}

choices! {
    enum State {
        Absent = "absent",
        Drained = "drained",
        Present = "present",
        Started = "started",
        Stopped = "stopped",
    }
}

/// The TCP states, in the order of the kernel's numbers for them.
const STATES: [&str; 6] =
    ["ESTABLISHED", "SYN_SENT", "SYN_RECV", "FIN_WAIT1", "FIN_WAIT2", "TIME_WAIT"];

async fn wait_for(call: &Call<'_>, args: &WaitForArgs) -> Result<Reply> {
    let started = Instant::now();
    let state = args.state;
    let path = args.path.non_empty();
    let port =
        args.port.filter(|port| *port != 0).map(u16::try_from).transpose().context("port")?;
    ensure!(
        port.is_none() || path.is_none(),
        "port and path parameter can not both be passed to wait_for"
    );
    ensure!(
        path.is_none() || !matches!(state, State::Stopped | State::Drained),
        "state={state} should only be used for checking a port in the wait_for module"
    );
    ensure!(state != State::Drained || port.is_some(), "state=drained needs a port");
    ensure!(
        state == State::Drained || args.exclude_hosts.is_none(),
        "exclude_hosts should only be with state=drained"
    );
    for name in &args.active_connection_states {
        ensure!(
            STATES.contains(&name.as_str()),
            "unknown active_connection_state ({name}) defined"
        );
    }
    let waits_for_presence = matches!(state, State::Present | State::Started);
    let pattern = args
        .search_regex
        .non_empty()
        .map(|text| regex::compile(text, Flags { multiline: true, ..Flags::default() }))
        .transpose()?;
    // Ansible looks for the text only while it waits for something to be there.
    let pattern = pattern.filter(|_| waits_for_presence);
    let condition = describe_condition(args, port);
    call.waiting_for(&condition);
    sleep(args.delay.unwrap_or_default()).await;
    let matched = loop {
        let time_left = args.timeout.saturating_sub(started.elapsed());
        if time_left.is_zero() && (path.is_some() || port.is_some()) {
            let default_message = || format!("Timeout when waiting for {condition}");
            let message = args.msg.non_empty().map_or_else(default_message, str::to_owned);
            return Ok(Reply::failed(message).with("elapsed", started.elapsed().as_secs()));
        }
        let seen = match (path, port) {
            (Some(path), _) => call
                .inspect(path, if pattern.is_some() { Extra::Content } else { Extra::Nothing })
                .await
                .map(|info| info.entry.map(|_| text_from(&info.content.unwrap_or_default())))?,
            (_, Some(port)) if state == State::Drained => {
                is_in_use(call, args, port).await?.then(String::new)
            }
            (_, Some(port)) => read_banner(call, args, port, pattern.as_ref(), time_left).await?,
            _ => {
                sleep(args.timeout).await;
                break groups(None, "");
            }
        };
        match seen {
            None if !waits_for_presence => break groups(None, ""),
            Some(text)
                if waits_for_presence
                    && pattern
                        .as_ref()
                        .is_none_or(|pattern| pattern.is_match(&text).unwrap_or(false)) =>
            {
                break groups(pattern.as_ref(), &text);
            }
            _ => sleep(args.sleep.max(Duration::from_millis(50))).await,
        }
    };
    let mut reply =
        Reply::new(false).with_all(matched).with("elapsed", started.elapsed().as_secs());
    reply.values.extend(map! {
        "state" => state,
        "port" => args.port,
        "search_regex" => args.search_regex.as_deref(),
        "path" => path,
    });
    Ok(match path {
        Some(path) => reply.with_all(call.inspect(path, Extra::Nothing).await?.summary()),
        None => reply,
    })
}

fn describe_condition(args: &WaitForArgs, port: Option<u16>) -> String {
    let Some(target) = port
        .map(|port| format!("{}:{port}", args.host))
        .or(args.path.non_empty().map(str::to_owned))
    else {
        return format!("{} s to pass", args.timeout.as_secs());
    };
    match (args.state, args.search_regex.non_empty(), port) {
        (State::Drained, ..) => format!("{target} to drain"),
        (State::Stopped | State::Absent, _, Some(_)) => format!("{target} to stop."),
        (State::Absent, ..) => format!("{target} to be absent."),
        (_, Some(pattern), _) => format!("search string {pattern} in {target}"),
        (.., None) => format!("file {target}"),
        _ => target,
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

/// Connects to the port, and returns `None` if nothing listens there. With a pattern, it reads and
/// returns the server's output until the pattern matches.
async fn read_banner(
    call: &Call<'_>,
    args: &WaitForArgs,
    port: u16,
    pattern: Option<&Regex>,
    time_left: Duration,
) -> Result<Option<String>> {
    let deadline = tokio::time::Instant::now() + time_left;
    let connect_timeout = args.connect_timeout.max(Duration::from_secs(1));
    if !call.connection()?.reports_tunnel_failure() {
        return read_banner_with_script(call, args, port, pattern.is_some(), connect_timeout).await;
    }
    let mut stream = match timeout(connect_timeout, call.connection()?.tunnel(&args.host, port))
        .await
    {
        Ok(Ok(stream)) => stream,
        Ok(Err(error)) if error.is::<Unreachable>() => return Err(error),
        Ok(Err(error)) if format!("{error:#}").contains(FORWARDING_FORBIDDEN) => {
            return read_banner_with_script(call, args, port, pattern.is_some(), connect_timeout)
                .await;
        }
        _ => return Ok(None),
    };
    let mut banner = Vec::new();
    while pattern.is_some_and(|pattern| !pattern.is_match(&text_from(&banner)).unwrap_or(false))
        && banner.len() < 1 << 20
    {
        if !matches!(timeout_at(deadline, stream.read_buf(&mut banner)).await, Ok(Ok(1..))) {
            break;
        }
    }
    Ok(Some(text_from(&banner)))
}

async fn read_banner_with_script(
    call: &Call<'_>,
    args: &WaitForArgs,
    port: u16,
    reads: bool,
    connect_timeout: Duration,
) -> Result<Option<String>> {
    let script = call
        .script(include_str!("banner.sh"))
        .flag("READ", reads)
        .var("SECONDS_ALLOWED", connect_timeout.as_secs());
    let found = call.probe(script.args([named!(args.host).operand()?, &port.to_string()])).await?;
    Ok(found.bytes("banner").map(text_from))
}

async fn is_in_use(call: &Call<'_>, args: &WaitForArgs, port: u16) -> Result<bool> {
    const TABLES: &str = r#"field table; cat /proc/net/tcp /proc/net/tcp6 2>/dev/null
        for name; do field "host $name"; echo "$name"; ! has getent || getent ahosts "$name"; done; :"#;
    let excluded = args.exclude_hosts.as_deref().unwrap_or_default();
    ensure_no_dash("exclude_hosts", excluded)?;
    let hosts = excluded.iter().map(String::as_str).chain([named!(args.host).operand()?]);
    let script = call.script(TABLES).args(hosts);
    let found = call.probe(script).await?;
    let addresses = |name: &str| {
        found
            .words(&format!("host {name}"))
            .iter()
            .filter_map(|word| word.parse().ok())
            .collect::<Vec<IpAddr>>()
    };
    let host_addresses = addresses(&args.host);
    let excluded: Vec<_> = excluded.iter().flat_map(|name| addresses(name)).collect();
    let active = &args.active_connection_states;
    let is_active_connection = |line: &str| {
        let columns: Vec<_> = line.split_whitespace().collect();
        let (local, local_port) = socket(columns.get(1)?)?;
        let (peer, _) = socket(columns.get(2)?)?;
        let state = STATES.get(usize::from_str_radix(columns.get(3)?, 16).ok()?.checked_sub(1)?)?;
        let is_ours = local_port == port
            && host_addresses.iter().any(|address| address.is_unspecified() || *address == local);
        Some(is_ours && active.iter().any(|name| name == state) && !excluded.contains(&peer))
    };
    Ok(found.text("table").lines().any(|line| is_active_connection(line) == Some(true)))
}

/// Parses an address and port from `/proc/net/tcp`. The kernel prints the address as little-endian
/// words.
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
