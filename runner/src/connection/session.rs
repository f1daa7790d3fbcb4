//! A shell that stays open and runs one framed request after another.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use muster_tasks::{Command, LineWatcher, Output, Part, Script, Supervision, Unreachable};
use tokio::io::{AsyncRead, AsyncWriteExt, BufReader};

use super::escalation::{Escalation, Terminal};
use super::frame::{Frame, escape, word};
use super::greeting;
use super::process::{Process, Stream};

const SERVER: &str = include_str!("serve.sh");

const OUTPUT_LIMIT: usize = 64 << 20;

/// How long a program's children may hold its output after it has ended.
const CHILD_OUTPUT_TIMEOUT: Duration = Duration::from_millis(500);

pub struct Session {
    process: Process,
    /// The fixed texts that the shell keeps, each in a variable named for its position.
    cached_texts: Vec<&'static str>,
    /// Set if a process that a command left running could write into a later reply.
    is_tainted: bool,
    /// Whether the next request is refused with [`Outdated`] if the user's login has changed.
    checks_login: bool,
}

/// The error for a request that was not run, because a new shell would have other groups, limits or
/// variables than this one.
#[derive(Debug, thiserror::Error)]
#[error("the shell is out of date")]
pub struct Outdated;

impl Session {
    pub async fn start(
        mut process: Process,
        become_with: Option<(&Escalation, Terminal)>,
    ) -> Result<Self> {
        let code: Vec<_> =
            SERVER.lines().filter(|line| !line.trim_start().starts_with('#')).collect();
        greeting::run_code(&mut process, &code.join("\n"), become_with).await?;
        Ok(Self { process, cached_texts: Vec::new(), is_tainted: false, checks_login: false })
    }

    /// Makes the next request check the login. The first check only records the current state.
    pub fn check_login_next(&mut self) {
        self.checks_login = true;
    }

    /// Waits until the shell and the become method have ended.
    pub async fn end(mut self) {
        if self.process.stdin.shutdown().await.is_ok() {
            // A child's pipe closes only when it is dropped.
            self.process.stdin = Box::new(tokio::io::sink());
            while self.process.read().await.is_some() {}
        }
    }

    pub fn is_alive(&self) -> bool {
        self.process.is_alive() && !self.is_tainted
    }

    pub async fn run(&mut self, command: &Command<'_>) -> Result<Output> {
        let function = match command.supervision {
            Supervision::Brief => "brief",
            Supervision::Watched => "watched",
            Supervision::Foreign => "foreign",
        };
        let mark = self.request(command, &command.stdin, function).await?;
        let (output, mut stdout) = self.reply(&mark, command).await?;
        if command.supervision == Supervision::Foreign {
            let last_mark = format!("{mark}!");
            let closed = async {
                while !stdout.is_followed_by(last_mark.as_bytes())
                    && stdout.size() < 2 * OUTPUT_LIMIT
                {
                    if let (Stream::Stdout, bytes) = self.process.read().await? {
                        stdout.push(&bytes);
                    }
                }
                stdout.is_followed_by(last_mark.as_bytes()).then_some(())
            };
            self.is_tainted =
                !matches!(tokio::time::timeout(CHILD_OUTPUT_TIMEOUT, closed).await, Ok(Some(())));
        }
        self.process.listen(false);
        if command.supervision != Supervision::Brief {
            // The outcome is known by now, so a failed acknowledgement only retires the shell.
            self.is_tainted |= self.process.send("\n").await.is_err();
        }
        Ok(output)
    }

    pub async fn query_each(&mut self, scripts: &[Script]) -> Result<Vec<Output>> {
        let mut lines = String::new();
        let mut replies = Vec::new();
        for script in scripts {
            let (mark, line) = self.request_line(script, &[], "brief")?;
            lines += &line;
            replies.push(Reply::new(&mark));
        }
        self.send(&lines).await?;
        let mut outputs = Vec::new();
        while let Some(next) = replies.get(outputs.len()) {
            if let Some(output) = next.output()? {
                outputs.push(output);
                continue;
            }
            // One piece may end a reply and begin others.
            let (stream, bytes) = self.process.read().await.ok_or_else(connection_lost)?;
            replies
                .iter_mut()
                .skip(outputs.len())
                .try_for_each(|reply| reply.push(stream, &bytes))?;
        }
        self.process.listen(false);
        Ok(outputs)
    }

    /// Runs `command` with `input` as its standard input. This consumes the shell, because closing
    /// the shell's input is what marks the end of the file.
    pub async fn stream(
        mut self,
        command: &Command<'_>,
        input: &mut (dyn AsyncRead + Send + Unpin),
    ) -> Result<Output> {
        let mark = self.request(command, &[], "streamed").await?;
        let mut stdin = std::mem::replace(&mut self.process.stdin, Box::new(tokio::io::sink()));
        let feed = async move {
            tokio::io::copy_buf(&mut BufReader::with_capacity(256 << 10, input), &mut stdin)
                .await?;
            stdin.shutdown().await
        };
        let reply = async { Ok(self.reply(&mark, command).await?.0) };
        tokio::pin!(reply);
        // A script that fails, for example on a full disk, stops reading. Its own error says more
        // than the failed write does.
        tokio::select! {
            output = &mut reply => output,
            fed = feed => {
                let output: Output = reply.await?;
                if output.code == 0 {
                    fed.context("the transfer broke off")?;
                }
                Ok(output)
            }
        }
    }

    async fn send(&mut self, lines: &str) -> Result<(), Unreachable> {
        crate::stop_if_cancelled().await;
        self.process.listen(true);
        self.process.send(lines).await.map_err(|_| connection_lost())
    }

    /// Sends a request, and returns the mark of its reply.
    async fn request(
        &mut self,
        command: &Command<'_>,
        input: &[u8],
        function: &str,
    ) -> Result<String> {
        let (mark, line) = self.request_line(&command.script, input, function)?;
        Ok(self.send(&line).await.map(|()| mark)?)
    }

    /// Builds a request, and returns its mark and its line.
    fn request_line(
        &mut self,
        script: &Script,
        input: &[u8],
        function: &str,
    ) -> Result<(String, String)> {
        let mut line = String::new();
        let mut script_word = String::new();
        for part in script.parts() {
            let Part::Fixed(text) = part else {
                let inputs = part.code();
                ensure!(
                    !inputs.contains('\0'),
                    "a value holds a NUL character, which no shell can carry"
                );
                script_word += &word(&inputs);
                continue;
            };
            let position = self.cached_texts.iter().position(|cached| std::ptr::eq(*cached, text));
            let index = position.unwrap_or_else(|| {
                line += &format!("_m_{}={} ", self.cached_texts.len(), word(&part.code()));
                self.cached_texts.push(text);
                self.cached_texts.len() - 1
            });
            script_word += &format!("$_m_{index}");
        }
        let mut random = [0; 12];
        aws_lc_rs::rand::fill(&mut random).map_err(|_| anyhow!("no random numbers"))?;
        let mark = hex::encode(random);
        let must_finish = if script.must_finish() { "yes" } else { "" };
        let check = if std::mem::take(&mut self.checks_login) { "_m_check; " } else { "" };
        line += &format!(
            "_m_mark={mark}; {check}_m_must_finish={must_finish} _m_script={script_word} \
             _m_input='{}'; _m_{function}\n",
            escape(input)
        );
        Ok((mark, line))
    }

    /// Reads a reply. Also returns the frame of standard output, so that the caller can read what
    /// follows it.
    async fn reply(&mut self, mark: &str, command: &Command<'_>) -> Result<(Output, Frame)> {
        let mut reply = Reply::new(mark);
        let mut shown_lengths = [0, 0];
        loop {
            let (stream, bytes) = self.process.read().await.ok_or_else(connection_lost)?;
            reply.push(stream, &bytes)?;
            let streams =
                [(&reply.stdout, command.watcher), (&reply.stderr, command.error_watcher)];
            for ((frame, watcher), shown) in streams.into_iter().zip(&mut shown_lengths) {
                if let Some(watcher) = watcher {
                    *shown += show_lines(frame.body().get(*shown..).unwrap_or_default(), watcher);
                }
            }
            if let Some(output) = reply.output()? {
                return Ok((output, reply.stdout));
            }
        }
    }
}

struct Reply {
    stdout: Frame,
    stderr: Frame,
}

impl Reply {
    fn new(mark: &str) -> Self {
        Self { stdout: Frame::new(mark, 3), stderr: Frame::new(mark, 0) }
    }

    fn push(&mut self, stream: Stream, bytes: &[u8]) -> Result<()> {
        let frame = if stream == Stream::Stdout { &mut self.stdout } else { &mut self.stderr };
        frame.push(bytes);
        ensure!(
            self.stdout.size() + self.stderr.size() <= OUTPUT_LIMIT,
            "a command printed more than {} MiB, and was stopped",
            OUTPUT_LIMIT >> 20
        );
        Ok(())
    }

    /// The command's output, or `None` until the reply is complete.
    fn output(&self) -> Result<Option<Output>> {
        let (Some(code), Some(_)) = (self.stdout.trailer(), self.stderr.trailer()) else {
            return Ok(None);
        };
        if code == b"old" {
            return Err(Outdated.into());
        }
        let code = String::from_utf8_lossy(code).parse().context("the reply is garbled")?;
        Ok(Some(Output {
            code,
            stdout: self.stdout.body().into(),
            stderr: self.stderr.body().into(),
        }))
    }
}

/// Shows the whole lines in `bytes`, and returns their length.
fn show_lines(bytes: &[u8], watcher: LineWatcher<'_>) -> usize {
    let length = memchr::memrchr(b'\n', bytes).map_or(0, |last| last + 1);
    String::from_utf8_lossy(&bytes[..length]).lines().for_each(watcher);
    length
}

fn connection_lost() -> Unreachable {
    Unreachable("the connection was lost; whether the last command took effect is unknown".into())
}
