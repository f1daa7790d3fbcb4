//! The SSH client.

mod algorithms;
mod auth;
mod dial;
mod host_key;
mod known_hosts;
mod options;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use muster_tasks::{Gate, Unreachable};
use russh::client::{self, Handle};
use russh::{ChannelMsg, ChannelOpenFailure, Disconnect};
use tokio::time::timeout;

use crate::Duplex;
use crate::connection::process::{Process, Stream};
use host_key::Verifier;
pub use options::{Options, OptionsBuilder};

/// The whole message of a tunnel that sshd's settings forbid. It is text because HTTP clients keep
/// no more of a cause than that.
pub const FORWARDING_FORBIDDEN: &str = "sshd forbids forwarding";

/// Why there is no connection.
#[derive(Debug)]
pub enum Failure {
    /// A machine that is still booting looks like this.
    Passing(String),
    /// No key was accepted and no password sent. cloud-init may have yet to install the key.
    KeyRefused(String),
    /// Trying again would not help, or might lock the account.
    Lasting(String),
}

impl From<Failure> for Unreachable {
    fn from(
        (Failure::Passing(reason) | Failure::KeyRefused(reason) | Failure::Lasting(reason)): Failure,
    ) -> Self {
        Unreachable(reason)
    }
}

impl From<russh::Error> for Failure {
    fn from(error: russh::Error) -> Self {
        match error {
            russh::Error::NoCommonAlgo { .. } => Self::Lasting(error.to_string()),
            other => Self::Passing(format!("the SSH handshake broke off: {other}")),
        }
    }
}

pub struct Client {
    handle: Handle<Verifier>,
    /// Ends with the connection.
    _proxy: Option<dial::Proxy>,
}

impl Client {
    pub async fn connect(options: &Options, gate: Gate) -> Result<Self, Failure> {
        let place = options.place();
        let late = |step: &str, limit: Duration| {
            Failure::Passing(format!("{place} {step} in {} s", limit.as_secs()))
        };
        let verifier = Verifier::new(options, gate)?;
        let key_changed = verifier.key_changed();
        let config = Arc::new(client::Config {
            preferred: options.algorithms.preferring(&verifier.recorded_algorithms()),
            keepalive_interval: options.keepalive_interval,
            keepalive_max: options.keepalive_count,
            ..client::Config::default()
        });
        let handshake = async {
            let (stream, proxy) = dial::dial(options).await?;
            match (client::connect_stream(config, stream, verifier).await, proxy) {
                (Ok(handle), proxy) => Ok(Self { handle, _proxy: proxy }),
                (Err(Failure::Passing(_)), Some(proxy)) => Err(proxy.failure(&place).await),
                (Err(failure), _) => Err(failure),
            }
        };
        let limit = options.connect_timeout;
        let mut client =
            timeout(limit, handshake).await.map_err(|_| late("did not answer", limit))??;

        // A refused password alone costs seconds.
        let limit = limit.saturating_add(Duration::from_secs(20));
        let login = auth::log_in(&mut client.handle, options, key_changed.get().is_none());
        timeout(limit, login).await.map_err(|_| late("did not finish the login", limit))??;
        Ok(client)
    }

    pub fn is_closed(&self) -> bool {
        self.handle.is_closed()
    }

    pub async fn disconnect(&self) {
        let goodbye = self.handle.disconnect(Disconnect::ByApplication, "", "");
        // A connection that cannot be closed politely is closed by being dropped.
        timeout(Duration::from_secs(1), goodbye).await.ok();
    }

    pub async fn spawn(&self, command_line: &str) -> Result<Process> {
        let refused = |error| Unreachable(format!("sshd gave no session: {error}"));
        let (mut reader, writer) =
            self.handle.channel_open_session().await.map_err(refused)?.split();
        writer.exec(false, command_line).await.map_err(refused)?;
        let (process, drain) = Process::new(Box::pin(writer.make_writer()));
        tokio::spawn(async move {
            loop {
                tokio::select! {
                    message = reader.wait() => match message {
                        Some(ChannelMsg::Data { data }) => drain.take(Stream::Stdout, &data),
                        Some(ChannelMsg::ExtendedData { data, .. }) => drain.take(Stream::Stderr, &data),
                        Some(ChannelMsg::Close) | None => break,
                        Some(_) => {}
                    },
                    () = drain.abandoned() => break,
                }
            }
            drop((reader, drain));
            // russh leaves a dropped channel open, and sshd allows only ten.
            writer.eof().await.ok();
            writer.close().await.ok();
        });
        Ok(process)
    }

    pub async fn tunnel(&self, address: &str, port: u16) -> Result<Box<dyn Duplex>> {
        let channel =
            self.handle.channel_open_direct_tcpip(address, port.into(), "127.0.0.1", 0).await;
        match channel {
            Ok(channel) => Ok(Box::new(channel.into_stream())),
            Err(russh::Error::ChannelOpenFailure(ChannelOpenFailure::ConnectFailed)) => {
                bail!("nothing listens on {address} port {port}")
            }
            Err(russh::Error::ChannelOpenFailure(_)) => bail!(FORWARDING_FORBIDDEN),
            Err(error) => bail!("the SSH connection broke: {error}"),
        }
    }
}
