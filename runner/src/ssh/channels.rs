//! The sessions and tunnels of a connection that is logged in.

use std::time::Duration;

use anyhow::{Result, bail};
use async_trait::async_trait;
use russh::client::{Handle, Handler};
use russh::{ChannelMsg, ChannelOpenFailure, Disconnect};

use super::{FORWARDING_FORBIDDEN, Options};
use crate::Duplex;
use crate::connection::process::{Process, Stream};

/// This is a trait so that it hides russh's types. The compiler takes long to prove that they are
/// `Send`, and would do it again for each future that holds a connection.
#[async_trait]
pub trait Channels: Send + Sync {
    fn is_closed(&self) -> bool;
    async fn disconnect(&self);
    async fn spawn(&self, command_line: &str) -> Result<Process>;
    async fn tunnel(&self, address: &str, port: u16) -> Result<Box<dyn Duplex>>;
}

pub fn channels_of(handle: Handle<impl Handler + 'static>, options: &Options) -> Box<dyn Channels> {
    Box::new(RusshChannels {
        handle,
        environment: options.environment.clone(),
        forwards_agent: options.forwarded_agent.is_some(),
    })
}

struct RusshChannels<H: Handler> {
    handle: Handle<H>,
    environment: Vec<(String, String)>,
    forwards_agent: bool,
}

#[async_trait]
impl<H: Handler> Channels for RusshChannels<H> {
    fn is_closed(&self) -> bool {
        self.handle.is_closed()
    }

    async fn disconnect(&self) {
        let disconnect = self.handle.disconnect(Disconnect::ByApplication, "", "");
        // A connection that cannot be closed politely is closed by being dropped.
        tokio::time::timeout(Duration::from_secs(1), disconnect).await.ok();
    }

    async fn spawn(&self, command_line: &str) -> Result<Process> {
        let (mut reader, writer) = self.handle.channel_open_session().await?.split();
        if self.forwards_agent {
            writer.agent_forward(false).await?;
        }
        for (name, value) in &self.environment {
            writer.set_env(false, name, value).await?;
        }
        writer.exec(false, command_line).await?;
        let (process, sink) = Process::new(Box::pin(writer.make_writer()));
        tokio::spawn(async move {
            loop {
                tokio::select! {
                    message = reader.wait() => match message {
                        Some(ChannelMsg::Data { data }) => sink.push(Stream::Stdout, &data),
                        Some(ChannelMsg::ExtendedData { data, .. }) => {
                            sink.push(Stream::Stderr, &data)
                        }
                        Some(ChannelMsg::Close) | None => break,
                        Some(_) => {}
                    },
                    () = sink.closed() => break,
                }
            }
            drop((reader, sink));
            // russh leaves a dropped channel open, and sshd allows only ten.
            writer.eof().await.ok();
            writer.close().await.ok();
        });
        Ok(process)
    }

    async fn tunnel(&self, address: &str, port: u16) -> Result<Box<dyn Duplex>> {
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
