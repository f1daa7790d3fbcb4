//! The stream that SSH runs over: TCP, or a ProxyCommand's pipes.

use std::process::Stdio;
use std::time::Duration;

use muster_tasks::last_lines;
use tokio::io::AsyncReadExt;
use tokio::net::{TcpStream, lookup_host};
use tokio::process::{Child, Command};
use tokio::task::JoinHandle;
use tokio::time::timeout;

use super::{Failure, Options};
use crate::Duplex;

pub struct Proxy {
    _child: Child,
    complaint: JoinHandle<String>,
}

impl Proxy {
    pub async fn failure(self, place: &str) -> Failure {
        let said = timeout(Duration::from_secs(1), self.complaint).await;
        let said = said.ok().and_then(Result::ok).unwrap_or_default();
        Failure::Passing(format!("the proxy did not reach {place}: {}", last_lines(&said, 3)))
    }
}

pub async fn dial(options: &Options) -> Result<(Box<dyn Duplex>, Option<Proxy>), Failure> {
    match &options.proxy_command {
        Some(command) => through_proxy(command).map(|(stream, proxy)| (stream, Some(proxy))),
        None => Ok((Box::new(over_tcp(options).await?), None)),
    }
}

async fn over_tcp(options: &Options) -> Result<TcpStream, Failure> {
    let found = lookup_host((options.host.as_str(), options.port)).await.map_err(|error| {
        Failure::Passing(format!("cannot resolve {}: {error}; is ansible_host set?", options.host))
    })?;
    let addresses: Vec<_> = found
        .filter(|address| options.only_ipv4.is_none_or(|ipv4| address.is_ipv4() == ipv4))
        .collect();
    let failed =
        |error| Failure::Passing(format!("cannot connect to {}: {error}", options.place()));
    let stream = TcpStream::connect(addresses.as_slice()).await.map_err(failed)?;
    stream.set_nodelay(true).map_err(failed)?;
    Ok(stream)
}

fn through_proxy(command: &str) -> Result<(Box<dyn Duplex>, Proxy), Failure> {
    let mut child = Command::new("/bin/sh")
        .args(["-c", &format!("exec {command}")])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .map_err(|error| Failure::Lasting(format!("cannot run the ProxyCommand: {error}")))?;
    let pipes = child.stdin.take().zip(child.stdout.take()).zip(child.stderr.take());
    let ((stdin, stdout), mut stderr) =
        pipes.ok_or(Failure::Lasting("the ProxyCommand has no pipes".into()))?;
    let complaint = tokio::spawn(async move {
        let mut said = Vec::new();
        // Whatever was read before an error is all there is to show.
        (&mut stderr).take(16 << 10).read_to_end(&mut said).await.ok();
        tokio::io::copy(&mut stderr, &mut tokio::io::sink()).await.ok();
        String::from_utf8_lossy(&said).into_owned()
    });
    Ok((Box::new(tokio::io::join(stdout, stdin)), Proxy { _child: child, complaint }))
}
