//! Changing only the list of API servers in a node's local proxy.

use std::net::{IpAddr, SocketAddr};

use anyhow::Result;
use muster_inventory::HostVars;

use super::api_proxy::{config_checksum, installed_proxy};
use crate::control_plane::{Server, ServerChange};
use crate::host::Installation;

/// A file's text now, and after the change.
pub struct FileEdit {
    pub path: String,
    pub old: String,
    pub new: String,
}

/// The proxy's configuration and then its manifest. `None` if the node has no proxy. The manifest
/// holds the configuration's checksum, and a new one makes the kubelet start the pod again.
pub fn proxy_edits(
    vars: &HostVars,
    host: &Installation,
    change: &ServerChange,
) -> Result<Option<[FileEdit; 2]>> {
    let Some([config_path, manifest_path]) = installed_proxy(vars, host)? else { return Ok(None) };
    let edit = |path: String, edit: &dyn Fn(&str) -> String| {
        let old = host.file(&path).unwrap_or_default().to_owned();
        FileEdit { new: edit(&old), old, path }
    };
    let config = edit(config_path, &|text| with_servers(text, change));
    let manifest = edit(manifest_path, &|text| with_checksum(text, &config_checksum(&config.new)));
    Ok(Some([config, manifest]))
}

/// The addresses in the node's proxy, if it has one whose files were read.
pub fn proxy_servers(vars: &HostVars, host: &Installation) -> Vec<IpAddr> {
    let config = installed_proxy(vars, host).ok().flatten().and_then(|[path, _]| host.file(&path));
    config.unwrap_or_default().lines().filter_map(server_in).map(|socket| socket.ip()).collect()
}

/// The address in nginx's `server ADDRESS;` or HAProxy's `server NAME ADDRESS ...`.
fn server_in(line: &str) -> Option<SocketAddr> {
    let mut words = line.split_whitespace();
    words.next().filter(|word| *word == "server")?;
    words.take(2).find_map(|word| word.trim_end_matches(';').parse().ok())
}

/// A line like `example` for another server.
fn line_for(server: &Server, example: &str) -> Option<String> {
    let socket = server.socket(server_in(example)?.port())?;
    let indent = &example[..example.len() - example.trim_start().len()];
    let words: Vec<_> = example.split_whitespace().skip(1).collect();
    let position = words.iter().position(|word| word.contains(':'))?;
    let name = if position == 0 { String::new() } else { format!("{} ", server.node) };
    let semicolon = if words.get(position)?.ends_with(';') { ";" } else { "" };
    let options: String = words.iter().skip(position + 1).map(|word| format!(" {word}")).collect();
    Some(format!("{indent}server {name}{socket}{semicolon}{options}\n"))
}

fn with_servers(config: &str, change: &ServerChange) -> String {
    let lines: Vec<_> = config.split_inclusive('\n').collect();
    let Some(last) = lines.iter().rposition(|line| server_in(line).is_some()) else {
        return config.to_owned();
    };
    let is_gone =
        |line: &str| server_in(line).is_some_and(|at| change.is_gone(&at.ip().to_string()));
    let listed = lines.iter().filter(|line| !is_gone(line)).filter_map(|line| server_in(line));
    let listed: Vec<_> = listed.map(|socket| socket.ip()).collect();
    let is_listed = |server: &Server| server.addresses.iter().any(|one| listed.contains(one));
    // A proxy that knew only a removed server gets all that stay.
    let kept = change.kept.iter().filter(|_| listed.is_empty());
    let new_servers = kept.chain(&change.added).filter(|server| !is_listed(server));
    let new_lines: String =
        new_servers.filter_map(|server| line_for(server, lines[last])).collect();
    let mut text = String::new();
    for (number, line) in lines.into_iter().enumerate() {
        text += if is_gone(line) { "" } else { line };
        text += if number == last { &new_lines } else { "" };
    }
    text
}

fn with_checksum(manifest: &str, checksum: &str) -> String {
    const KEY: &str = "-cfg-checksum:";
    let edit = |line: &str| match line.split_once(KEY) {
        Some((start, old)) if !old.contains(checksum) => format!("{start}{KEY} \"{checksum}\"\n"),
        _ => line.to_owned(),
    };
    manifest.split_inclusive('\n').map(edit).collect()
}

#[cfg(fuzzing)]
pub(super) fn fuzz(text: &str) {
    drop(with_checksum(&with_servers(text, &ServerChange::example()), "0"));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_proxies_lose_the_old_server_and_gain_the_new_one() {
        let nginx = |n: u8| format!("    server 10.0.0.{n}:6443;\n");
        let haproxy = |n: u8| format!("  server cp{n} 10.0.0.{n}:6443 check verify none\n");
        for line in [&nginx as &dyn Fn(u8) -> String, &haproxy] {
            let config = |servers: &[u8]| {
                let lines: String = servers.iter().map(|number| line(*number)).collect();
                format!("upstream a {{\n{lines}}}\nserver {{\n  listen 127.0.0.1:6443;\n}}\n")
            };
            for old in [&[1, 2][..], &[1], &[2, 3]] {
                assert_eq!(with_servers(&config(old), &ServerChange::example()), config(&[2, 3]));
            }
        }
    }
}
