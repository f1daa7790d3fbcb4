//! Finding out whether a host is there at all, which takes no login.

use std::sync::atomic::{AtomicBool, Ordering};

use muster_tasks::{Gate, Unreachable};
use tokio::io::AsyncReadExt;

use super::openssh::OpenSsh;
use super::route::Route;
use super::{Failure, Options, dial, jumps, timeout_unless_prompting};

/// The result of connecting to a host's SSH port.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SshProbe {
    /// sshd sent its greeting.
    Answered,
    /// Nothing came back from the host's address.
    Silent(String),
    /// The connection failed in a way that a running machine can cause, or it never got as far as
    /// the host: a closed port, a refused key, a jump host that is down, a name that does not
    /// resolve.
    Inconclusive(String),
}

pub async fn probe(options: &Options, gate: Gate) -> SshProbe {
    let is_direct = matches!(options.route, Route::Direct { .. });
    // Only the system's ssh knows the way to such a host, and it cannot stop before the login.
    if options.uses_openssh {
        return match OpenSsh::open(options, gate).await {
            Ok(_) => SshProbe::Answered,
            Err(failure) => classify(failure, is_direct),
        };
    }
    let jump = match options.hop() {
        Some(hop) => match jumps::login_to(&hop, gate).await {
            Ok(login) => Some(login),
            Err(failure) => return SshProbe::Inconclusive(Unreachable::from(failure).0),
        },
        None => None,
    };
    let host_and_port = options.host_and_port();
    let is_connected = AtomicBool::new(false);
    let greeting = async {
        let (mut stream, proxy) = dial::dial(options, jump.as_deref()).await?;
        is_connected.store(true, Ordering::Relaxed);
        match (stream.read_u8().await, proxy) {
            (Ok(_), _) => Ok(()),
            (Err(_), Some(proxy)) => Err(proxy.failure(&host_and_port).await),
            (Err(_), None) => {
                Err(Failure::HungUp(format!("{host_and_port} closed the connection")))
            }
        }
    };
    let limit = options.connect_timeout;
    match timeout_unless_prompting(limit, greeting).await {
        Some(Ok(())) => SshProbe::Answered,
        Some(Err(failure)) => classify(failure, is_direct),
        // The host accepted the connection and is too busy to greet, or a proxy command hangs
        // before it reaches the host.
        None if is_connected.load(Ordering::Relaxed) => SshProbe::Inconclusive(format!(
            "{host_and_port} sent no greeting in {} s",
            limit.as_secs()
        )),
        None => {
            SshProbe::Silent(format!("{host_and_port} did not answer in {} s", limit.as_secs()))
        }
    }
}

/// The reason is matched as text, because `ssh` and proxy commands give nothing else.
fn classify(failure: Failure, is_direct: bool) -> SshProbe {
    const NO_ANSWER_ERRORS: [&str; 4] =
        ["No route to host", "Host is unreachable", "Host is down", "timed out"];
    let Failure::Transient(reason) = failure else {
        return SshProbe::Inconclusive(Unreachable::from(failure).0);
    };
    // ssh says this of the first host that it dials, which on an indirect route is the jump host.
    let is_about_jump_host = !is_direct && reason.contains("connect to host");
    // Something accepted the connection, which may be the host or a proxy on the way.
    let was_connected = reason.contains("banner exchange");
    if !is_about_jump_host
        && !was_connected
        && NO_ANSWER_ERRORS.iter().any(|error| reason.contains(error))
    {
        SshProbe::Silent(reason)
    } else {
        SshProbe::Inconclusive(reason)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_silence_at_the_host_s_own_address_counts_as_silence() {
        for (stderr, is_direct, is_silent) in [
            ("ssh: connect to host w1 port 22: No route to host", true, true),
            ("ssh: connect to host w1 port 22: Connection timed out", true, true),
            ("channel 0: open failed: connect failed: No route to host", false, true),
            ("ssh: connect to host bastion port 22: Connection timed out", false, false),
            ("channel 0: open failed: connect failed: Connection refused", false, false),
            ("ssh: connect to host w1 port 22: Connection refused", true, false),
            ("ssh: connect to host w1 port 22: Network is unreachable", true, false),
            ("ssh: Could not resolve hostname w1: Name or service not known", true, false),
            ("ops@w1: Permission denied (publickey).", true, false),
            ("Connection timed out during banner exchange", false, false),
            ("nothing listens on w1 port 22", false, false),
            ("Host key verification failed.", true, false),
            ("kex_exchange_identification: Connection closed by remote host", true, false),
        ] {
            let found = classify(Failure::from_ssh_stderr(stderr), is_direct);
            assert_eq!(matches!(found, SshProbe::Silent(_)), is_silent, "{stderr}");
        }
    }
}
