//! How the stream to a host is made: directly, by a command, or through another host.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::tokens::Tokens;
use super::{Options, RawOptions};

const MAX_HOPS: usize = 16;

#[derive(Clone)]
pub enum Route {
    /// No proxy. `is_explicit` is set if an option says `none`.
    Direct {
        is_explicit: bool,
    },
    /// A ProxyCommand, both as it is written, which many hosts have in common, and with its tokens
    /// expanded.
    Command {
        written: String,
        expanded: String,
    },
    Jump(Arc<Options>),
}

impl Route {
    /// Picks the route to a host. `hops` counts the hosts that are already reached through this
    /// one.
    pub fn of(raw_options: &RawOptions, tokens: &Tokens, hops: usize) -> Result<Self> {
        let Some(&(option, written)) = raw_options.written(&["ProxyCommand", "ProxyJump"]).first()
        else {
            return Ok(Self::Direct { is_explicit: false });
        };
        if written.eq_ignore_ascii_case("none") {
            return Ok(Self::Direct { is_explicit: true });
        }
        ensure!(
            hops < MAX_HOPS,
            "the jump hosts form a cycle; give {} a `ProxyJump none`",
            tokens.name
        );
        let jump = |(name, raw_options): (String, RawOptions)| {
            Ok(Self::Jump(Arc::new(Options::of_hop(&name, &raw_options, hops + 1)?)))
        };
        if option == "ProxyJump" {
            let list = tokens.expand(&raw_options.first(option).unwrap_or_default())?;
            return jump(last_jump(&list, raw_options)?);
        }
        let by_shell =
            || Ok(Self::Command { written: written.into(), expanded: tokens.command(written)? });
        match plain_forwarding(written).map(jump) {
            Some(Ok(Self::Jump(hop))) if !hop.uses_openssh => Ok(Self::Jump(hop)),
            _ => by_shell(),
        }
    }
}

/// The name and options of the last jump host in `list`. As in OpenSSH, it gets the file of `-F`,
/// and no other flag.
fn last_jump(list: &str, outer: &RawOptions) -> Result<(String, RawOptions)> {
    let mut raw_options = RawOptions::default();
    raw_options.file.clone_from(&outer.file);
    let (earlier, last) =
        list.rsplit_once(',').map_or((None, list), |(earlier, last)| (Some(earlier), last));
    if let Some(earlier) = earlier {
        raw_options.set("ProxyJump", &earlier.replace('%', "%%"));
    }
    let name = destination(last, &mut raw_options)
        .with_context(|| format!("ProxyJump cannot be '{list}'"))?;
    Ok((name, raw_options))
}

/// Returns the host of `[ssh://][USER@]HOST[:PORT]`, and sets the user and port in `raw_options`.
fn destination(text: &str, raw_options: &mut RawOptions) -> Option<String> {
    let text = text.trim_start_matches("ssh://").trim_end_matches('/');
    let (user, host_and_port) = text
        .rsplit_once('@')
        .map_or((None, text), |(user, host_and_port)| (Some(user), host_and_port));
    let (host, port) = match host_and_port.rsplit_once(':') {
        Some((host, port)) if !host.contains(':') || host.ends_with(']') => (host, Some(port)),
        _ => (host_and_port, None),
    };
    if let Some(user) = user {
        raw_options.set("User", user);
    }
    if let Some(port) = port {
        raw_options.set("Port", port);
    }
    Some(host.trim_matches(['[', ']']).to_owned()).filter(|host| !host.is_empty())
}

/// Recognizes the ProxyCommand `ssh -W %h:%p HOST`, which is how most inventories, and kubespray,
/// spell a jump.
fn plain_forwarding(command: &str) -> Option<(String, RawOptions)> {
    let rest = command.replacen("[%h]:%p", "", 1).replacen("%h:%p", "", 1);
    let mut words =
        shlex::split(command).filter(|_| !rest.contains(|c| "%$`;&|<>(){}*?\n".contains(c)))?;
    (words.first()? == "ssh").then(|| words.remove(0))?;
    let mut raw_options = RawOptions::default();
    let [host] = &raw_options.read_words(words).ok()?[..] else { return None };
    let name = raw_options.take_forwarding().then(|| destination(host, &mut raw_options))??;
    Some((name, raw_options))
}
