//! One connection of muster's own client, logged in.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use futures::FutureExt;
use futures::future::BoxFuture;
use muster_tasks::Gate;
use russh::client::{self, Handle, Msg, Session};
use russh::keys::PublicKeyOrCertificate;
use russh::{Channel, ChannelMsg, ChannelOpenFailure, Disconnect};
use tokio::net::UnixStream;
use tokio_io_timeout::TimeoutStream;

use super::host_key::Verifier;
use super::questions::within;
use super::{FORWARDING_FORBIDDEN, Failure, Options, auth, dial, jumps, pace};
use crate::Duplex;
use crate::connection::process::{Process, Stream};

pub struct Login {
    handle: Handle<Listener>,
    environment: Vec<(String, String)>,
    forwards_agent: bool,
    /// What it runs over, which ends with it.
    _carrier: (Option<dial::Proxy>, Option<Arc<Login>>),
}

/// Answers what the server asks of the client.
pub struct Listener(Verifier);

impl client::Handler for Listener {
    type Error = Failure;

    async fn check_server_key(
        &mut self,
        offered: &PublicKeyOrCertificate,
    ) -> Result<bool, Failure> {
        self.0.verify(offered).await.map(|()| true).map_err(Failure::Lasting)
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
            pace::paced(options, || Self::shake_hands(options, gate, jump.clone())).await
        };
        open.boxed()
    }

    async fn shake_hands(
        options: &Options,
        gate: Gate,
        jump: Option<Arc<Self>>,
    ) -> Result<Self, Failure> {
        let place = options.place();
        let late = |step: &str, limit: Duration| {
            Failure::Passing(format!("{place} {step} in {} s", limit.as_secs()))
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
            stream.set_write_timeout(Some(options.patience()));
            match (
                client::connect_stream(config, Box::pin(stream), Listener(verifier)).await,
                proxy,
            ) {
                (Ok(handle), proxy) => Ok((handle, proxy)),
                (Err(Failure::HungUp(_)), Some(proxy)) => Err(proxy.failure(&place).await),
                (Err(Failure::HungUp(reason)), None) => {
                    Err(Failure::HungUp(format!("{place}: {reason}")))
                }
                (Err(failure), _) => Err(failure),
            }
        };
        let limit = options.connect_timeout;
        let (mut handle, proxy) =
            within(limit, handshake).await.ok_or_else(|| late("did not answer", limit))??;

        // A refused password alone costs seconds.
        let limit = limit.saturating_add(Duration::from_secs(20));
        let login = auth::log_in(&mut handle, options, key_changed.get().is_none());
        within(limit, login).await.ok_or_else(|| late("did not finish the login", limit))??;
        Ok(Self {
            handle,
            environment: options.environment.clone(),
            forwards_agent: options.forwarded_agent.is_some(),
            _carrier: (proxy, jump),
        })
    }

    pub fn is_closed(&self) -> bool {
        self.handle.is_closed()
    }

    pub async fn disconnect(&self) {
        let goodbye = self.handle.disconnect(Disconnect::ByApplication, "", "");
        // A connection that cannot be closed politely is closed by being dropped.
        tokio::time::timeout(Duration::from_secs(1), goodbye).await.ok();
    }

    pub async fn spawn(&self, command_line: &str) -> Result<Process, russh::Error> {
        let (mut reader, writer) = self.handle.channel_open_session().await?.split();
        if self.forwards_agent {
            writer.agent_forward(false).await?;
        }
        for (name, value) in &self.environment {
            writer.set_env(false, name, value).await?;
        }
        writer.exec(false, command_line).await?;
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
        match self.handle.channel_open_direct_tcpip(address, port.into(), "127.0.0.1", 0).await {
            Ok(channel) => Ok(Box::new(channel.into_stream())),
            Err(russh::Error::ChannelOpenFailure(ChannelOpenFailure::ConnectFailed)) => {
                bail!("nothing listens on {address} port {port}")
            }
            Err(russh::Error::ChannelOpenFailure(_)) => bail!(FORWARDING_FORBIDDEN),
            Err(error) => bail!("the SSH connection broke: {error}"),
        }
    }
}
