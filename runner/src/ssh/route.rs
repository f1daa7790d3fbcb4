//! How the stream to a host is made: directly, by a command, or through another host.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::tokens::Tokens;
use super::{Asked, Options};

const MOST_HOPS: usize = 16;

#[derive(Clone)]
pub enum Route {
    /// `is_chosen` if an option says `none`.
    Direct {
        is_chosen: bool,
    },
    /// As it is written, which many hosts have in common, and with its tokens expanded.
    Command {
        written: String,
        expanded: String,
    },
    Jump(Arc<Options>),
}

impl Route {
    /// `hops` lie beyond this host already.
    pub fn of(asked: &Asked, tokens: &Tokens, hops: usize) -> Result<Self> {
        let Some(&(option, written)) = asked.written(&["ProxyCommand", "ProxyJump"]).first() else {
            return Ok(Self::Direct { is_chosen: false });
        };
        if written.eq_ignore_ascii_case("none") {
            return Ok(Self::Direct { is_chosen: true });
        }
        ensure!(
            hops < MOST_HOPS,
            "the jump hosts go round in a circle; give {} a `ProxyJump none`",
            tokens.name
        );
        let jump = |(name, asked): (String, Asked)| {
            Ok(Self::Jump(Arc::new(Options::of_hop(&name, &asked, hops + 1)?)))
        };
        if option == "ProxyJump" {
            return jump(last_jump(
                &tokens.expand(&asked.first(option).unwrap_or_default())?,
                asked,
            )?);
        }
        let by_shell =
            || Ok(Self::Command { written: written.into(), expanded: tokens.command(written)? });
        match plain_forwarding(written).map(jump) {
            Some(Ok(Self::Jump(hop))) if !hop.uses_openssh => Ok(Self::Jump(hop)),
            _ => by_shell(),
        }
    }
}

/// As in OpenSSH, a jump host gets the file of `-F`, and no other flag.
fn last_jump(list: &str, outer: &Asked) -> Result<(String, Asked)> {
    let mut asked = Asked::default();
    asked.file.clone_from(&outer.file);
    let (earlier, last) =
        list.rsplit_once(',').map_or((None, list), |(earlier, last)| (Some(earlier), last));
    earlier.inspect(|earlier| asked.set("ProxyJump", &earlier.replace('%', "%%")));
    let name =
        destination(last, &mut asked).with_context(|| format!("ProxyJump cannot be '{list}'"))?;
    Ok((name, asked))
}

/// The host of `[ssh://][USER@]HOST[:PORT]`. The rest goes in `asked`.
fn destination(text: &str, asked: &mut Asked) -> Option<String> {
    let text = text.trim_start_matches("ssh://").trim_end_matches('/');
    let (user, place) =
        text.rsplit_once('@').map_or((None, text), |(user, place)| (Some(user), place));
    let (host, port) = match place.rsplit_once(':') {
        Some((host, port)) if !host.contains(':') || host.ends_with(']') => (host, Some(port)),
        _ => (place, None),
    };
    user.inspect(|user| asked.set("User", user));
    port.inspect(|port| asked.set("Port", port));
    Some(host.trim_matches(['[', ']']).to_owned()).filter(|host| !host.is_empty())
}

/// `ssh -W %h:%p HOST` is how most inventories, and kubespray, spell a jump.
fn plain_forwarding(command: &str) -> Option<(String, Asked)> {
    let rest = command.replacen("[%h]:%p", "", 1).replacen("%h:%p", "", 1);
    let mut words =
        shlex::split(command).filter(|_| !rest.contains(|c| "%$`;&|<>(){}*?\n".contains(c)))?;
    (words.first()? == "ssh").then(|| words.remove(0))?;
    let mut asked = Asked::default();
    let [host] = &asked.read_words(words).ok()?[..] else { return None };
    let name = asked.take_forwarding().then(|| destination(host, &mut asked))??;
    Some((name, asked))
}
