//! One connection of muster's own client, logged in.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures::FutureExt;
use futures::future::BoxFuture;
use muster_tasks::Gate;
use russh::Channel;
use russh::client::{self, Msg, Session};
use russh::keys::PublicKeyOrCertificate;
use tokio::net::UnixStream;
use tokio_io_timeout::TimeoutStream;

use super::channels::{Channels, channels_of};
use super::host_key::Verifier;
use super::questions::timeout_unless_prompting;
use super::{Failure, Options, auth, dial, handshake_limit, jumps};
use crate::Duplex;
use crate::connection::process::Process;

pub struct Login {
    channels: Box<dyn Channels>,
    /// The proxy command or jump host that the connection runs over, kept for as long as the
    /// connection.
    _transport: (Option<dial::Proxy>, Option<Arc<Login>>),
}

/// Answers what the server asks of the client.
pub struct ClientHandler(Verifier);

impl client::Handler for ClientHandler {
    type Error = Failure;

    async fn check_server_key(
        &mut self,
        offered: &PublicKeyOrCertificate,
    ) -> Result<bool, Failure> {
        self.0.verify(offered).await.map(|()| true).map_err(Failure::Permanent)
    }

    async fn server_channel_open_agent_forward(
        &mut self,
        channel: Channel<Msg>,
        reply: client::ChannelOpenHandle,
        _: &mut Session,
    ) -> Result<(), Failure> {
        if let Some(socket) =
            self.0.options.forwarded_agent.as_ref().filter(|_| self.0.key_changed.get().is_none())
            && let Ok(mut agent) = UnixStream::connect(socket).await
        {
            reply.accept().await;
            tokio::spawn(async move {
                tokio::io::copy_bidirectional(&mut agent, &mut channel.into_stream()).await
            });
        }
        Ok(())
    }
}

impl Login {
    pub fn open(options: &Options, gate: Gate) -> BoxFuture<'_, Result<Self, Failure>> {
        let open = async move {
            let jump = match options.hop() {
                Some(hop) => Some(jumps::login_to(&hop, gate).await?),
                None => None,
            };
            handshake_limit::connect_with_retries(options, || {
                Self::connect_and_log_in(options, gate, jump.clone())
            })
            .await
        };
        open.boxed()
    }

    async fn connect_and_log_in(
        options: &Options,
        gate: Gate,
        jump: Option<Arc<Self>>,
    ) -> Result<Self, Failure> {
        let host_and_port = options.host_and_port();
        let timed_out = |step: &str, limit: Duration| {
            Failure::Transient(format!("{host_and_port} {step} in {} s", limit.as_secs()))
        };
        let verifier = Verifier::new(options, gate)?;
        let key_changed = verifier.key_changed.clone();
        let config = Arc::new(client::Config {
            preferred: verifier.preferred(),
            keepalive_interval: Some(options.keepalive_interval),
            keepalive_max: options.keepalive_count as usize,
            ..client::Config::default()
        });
        let handshake = async {
            let (stream, proxy) = dial::dial(options, jump.as_deref()).await?;
            // russh sends no keepalive while a write is stuck.
            let mut stream = TimeoutStream::new(stream);
            stream.set_write_timeout(Some(options.max_silence()));
            let handler = ClientHandler(verifier);
            let connected = client::connect_stream(config, Box::pin(stream), handler).await;
            match (connected, proxy) {
                (Ok(handle), proxy) => Ok((handle, proxy)),
                (Err(Failure::HungUp(_)), Some(proxy)) => Err(proxy.failure(&host_and_port).await),
                (Err(Failure::HungUp(reason)), None) => {
                    Err(Failure::HungUp(format!("{host_and_port}: {reason}")))
                }
                (Err(failure), _) => Err(failure),
            }
        };
        let limit = options.connect_timeout;
        let (mut handle, proxy) = timeout_unless_prompting(limit, handshake)
            .await
            .ok_or_else(|| timed_out("did not answer", limit))??;

        // The login gets more time, because a refused password alone takes seconds.
        let limit = limit.saturating_add(Duration::from_secs(20));
        let login = auth::log_in(&mut handle, options, key_changed.get().is_none());
        timeout_unless_prompting(limit, login)
            .await
            .ok_or_else(|| timed_out("did not finish the login", limit))??;
        Ok(Self { channels: channels_of(handle, options), _transport: (proxy, jump) })
    }

    pub fn is_closed(&self) -> bool {
        self.channels.is_closed()
    }

    pub async fn disconnect(&self) {
        self.channels.disconnect().await;
    }

    pub async fn spawn(&self, command_line: &str) -> Result<Process> {
        self.channels.spawn(command_line).await
    }

    pub async fn tunnel(&self, address: &str, port: u16) -> Result<Box<dyn Duplex>> {
        self.channels.tunnel(address, port).await
    }
}
