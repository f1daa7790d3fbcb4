//! The stream that SSH runs over: TCP, a jump host's channel, or a ProxyCommand's pipes.

use std::process::Stdio;
use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio::net::{TcpStream, lookup_host};
use tokio::process::{Child, ChildStderr, Command};
use tokio::task::JoinHandle;
use tokio::time::timeout;

use super::login::Login;
use super::route::Route;
use super::{FORWARDING_FORBIDDEN, Failure, Options};
use crate::Duplex;

pub struct Proxy {
    _child: Child,
    stderr_reader: JoinHandle<String>,
}

impl Proxy {
    pub async fn failure(self, host_and_port: &str) -> Failure {
        let output = timeout(Duration::from_secs(1), self.stderr_reader).await;
        let output = output.ok().and_then(Result::ok).unwrap_or_default();
        Failure::from_ssh_stderr(&output)
            .with_prefix(&format!("the proxy did not reach {host_and_port}"))
    }
}

pub async fn dial(
    options: &Options,
    jump: Option<&Login>,
) -> Result<(Box<dyn Duplex>, Option<Proxy>), Failure> {
    match (&options.route, jump) {
        (Route::Jump(hop), Some(jump)) => {
            let tunnel = jump.tunnel(&options.host, options.port).await;
            tunnel.map(|stream| (stream, None)).map_err(|error| {
                let failure = if error.to_string() == FORWARDING_FORBIDDEN {
                    Failure::Permanent
                } else {
                    Failure::Transient
                };
                failure(format!(
                    "the jump host {} does not reach {}: {error}",
                    hop.name,
                    options.host_and_port()
                ))
            })
        }
        (Route::Command { expanded, .. }, _) => {
            through_proxy(expanded).map(|(stream, proxy)| (stream, Some(proxy)))
        }
        _ => Ok((Box::new(over_tcp(options).await?), None)),
    }
}

async fn over_tcp(options: &Options) -> Result<TcpStream, Failure> {
    let found = lookup_host((options.host.as_str(), options.port)).await.map_err(|error| {
        Failure::Transient(format!(
            "cannot resolve {}: {error}; is ansible_host set?",
            options.host
        ))
    })?;
    let addresses: Vec<_> = found
        .filter(|address| options.only_ipv4.is_none_or(|ipv4| address.is_ipv4() == ipv4))
        .collect();
    let failed = |error| {
        Failure::Transient(format!("cannot connect to {}: {error}", options.host_and_port()))
    };
    // A name's first address may be unreachable, as IPv6 often is, so the next one is tried after a
    // short delay.
    let tries = addresses.iter().zip(0..).map(|(address, index)| {
        Box::pin(async move {
            if index > 0 {
                tokio::time::sleep(Duration::from_millis(250) * index).await;
            }
            TcpStream::connect(address).await
        })
    });
    if addresses.is_empty() {
        return Err(Failure::Permanent(format!(
            "{} has no address of the AddressFamily",
            options.host
        )));
    }
    let (stream, _) = futures::future::select_ok(tries).await.map_err(failed)?;
    stream.set_nodelay(true).map_err(failed)?;
    Ok(stream)
}

fn through_proxy(command: &str) -> Result<(Box<dyn Duplex>, Proxy), Failure> {
    let mut child = Command::new(super::config::user_shell())
        .args(["-c", &format!("exec {command}")])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .map_err(|error| Failure::Permanent(format!("cannot run the ProxyCommand: {error}")))?;
    let pipes = child.stdin.take().zip(child.stdout.take()).zip(child.stderr.take());
    let ((stdin, stdout), stderr) =
        pipes.ok_or(Failure::Permanent("the ProxyCommand has no pipes".into()))?;
    let stderr_reader = tokio::spawn(read_stderr_start(stderr));
    Ok((Box::new(tokio::io::join(stdout, stdin)), Proxy { _child: child, stderr_reader }))
}

/// Returns the start of `stderr`. The rest is read and discarded, so that the program never blocks.
pub async fn read_stderr_start(mut stderr: ChildStderr) -> String {
    let mut output = Vec::new();
    // Whatever was read before an error is all there is to show.
    (&mut stderr).take(16 << 10).read_to_end(&mut output).await.ok();
    tokio::io::copy(&mut stderr, &mut tokio::io::sink()).await.ok();
    String::from_utf8_lossy(&output).into_owned()
}
