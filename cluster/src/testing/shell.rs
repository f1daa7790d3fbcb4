//! A shell that runs nothing, and answers from a list.

use std::sync::Arc;

use anyhow::{Result, bail};
use async_trait::async_trait;
use muster_runner::stop_if_cancelled;
use muster_tasks::{Command, Output, Shell, Unreachable};
use parking_lot::Mutex;
use tokio::io::AsyncRead;

use super::transcript::Transcript;

/// The answer to the scripts that contain certain texts. It is an empty success unless changed.
#[derive(Clone)]
pub struct Reply {
    name: &'static str,
    texts: Vec<&'static str>,
    host: Option<&'static str>,
    /// `None` if the connection is lost.
    output: Option<Output>,
}

impl Reply {
    /// Answers the scripts that contain all of `texts`. The transcript shows them as `HOST $ name`.
    pub fn to(name: &'static str, texts: &[&'static str]) -> Self {
        Self { name, texts: texts.to_vec(), host: None, output: Some(Output::default()) }
    }

    pub fn only_on(self, host: &'static str) -> Self {
        Self { host: Some(host), ..self }
    }

    /// Prints a field, as `field` in the scripts' prelude does.
    pub fn field(mut self, name: &str, value: &str) -> Self {
        let stdout = &mut self.output.as_mut().unwrap().stdout;
        stdout.extend(format!("\x1efield {name}\n{value}\n").bytes());
        self
    }

    pub fn fields(self, fields: &[(&str, &str)]) -> Self {
        fields.iter().fold(self, |reply, (name, value)| reply.field(name, value))
    }

    pub fn fails(self, stderr: &str) -> Self {
        Self { output: Some(Output { code: 1, stdout: Vec::new(), stderr: stderr.into() }), ..self }
    }

    pub fn loses_connection(self) -> Self {
        Self { output: None, ..self }
    }

    fn matches(&self, host: &str, code: &str) -> bool {
        self.host.is_none_or(|only| only == host)
            && self.texts.iter().all(|text| code.contains(text))
    }
}

#[derive(Clone)]
pub struct ScriptedShell {
    host: String,
    replies: Arc<Mutex<Vec<Reply>>>,
    transcript: Transcript,
}

impl ScriptedShell {
    pub fn new(replies: Vec<Reply>, transcript: &Transcript) -> Self {
        let replies = Arc::new(Mutex::new(replies));
        Self { host: String::new(), replies, transcript: transcript.clone() }
    }

    /// The shell of `host`, which shares the list of replies.
    pub fn on(&self, host: &str) -> Self {
        Self { host: host.into(), ..self.clone() }
    }

    pub fn prefer(&self, reply: Reply) {
        self.replies.lock().insert(0, reply);
    }
}

#[async_trait]
impl Shell for ScriptedShell {
    async fn run(&self, command: Command<'_>) -> Result<Output> {
        // A real connection does this before it sends a script.
        stop_if_cancelled().await;
        let host = &self.host;
        let code = command.script.code();
        let reply = self.replies.lock().iter().find(|reply| reply.matches(host, &code)).cloned();
        let Some(reply) = reply else {
            self.transcript.record_unexpected(format!("{host} $ {code}"));
            bail!("the test has no reply to this script");
        };
        self.transcript.record(format!("{host} $ {}", reply.name));
        reply.output.ok_or_else(|| Unreachable("the connection was lost".into()).into())
    }

    async fn stream(
        &self,
        command: Command<'_>,
        _: &mut (dyn AsyncRead + Send + Unpin),
    ) -> Result<Output> {
        self.run(command).await
    }
}
