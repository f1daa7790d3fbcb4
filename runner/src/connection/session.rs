//! A shell that stays open and runs one framed request after another.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use memchr::memmem;
use muster_tasks::{Care, Command, LineWatcher, Output, Part, Unreachable, last_lines};
use tokio::io::{AsyncRead, AsyncWriteExt, BufReader};

use super::frame::{Frame, escape, word};
use super::process::{Process, Stream};
use super::sudo::{self, Sudo};

/// The login shell must parse this, and it may be csh or fish: hence one line, with no backslash.
/// It prints `GREETING`, which an error that quotes the command would not hold.
const BOOTSTRAP: &str =
    r#"/bin/sh -c 'printf %s-%s muster ready; IFS= read -r line && eval "$(printf %b "$line")"'"#;
const GREETING: &[u8] = b"muster-ready";
const SERVER: &str = include_str!("serve.sh");

const OUTPUT_LIMIT: usize = 64 << 20;

/// How long a program's children may hold its output after it has ended.
const STRAGGLERS: Duration = Duration::from_millis(500);

pub struct Session {
    process: Process,
    /// The fixed texts that the shell keeps, each in a variable named for its position.
    kept: Vec<&'static str>,
    /// Something that a command left behind could write into a later reply.
    is_spoilt: bool,
}

impl Session {
    pub fn command_line(sudo: Option<&Sudo>) -> String {
        format!("exec {}{BOOTSTRAP}", sudo.map(Sudo::prefix).unwrap_or_default())
    }

    /// Waits for the shell's greeting, answering sudo's prompt on the way.
    pub async fn start(mut process: Process, sudo: Option<&Sudo>) -> Result<Self> {
        let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
        let mut password_sent = false;
        while memmem::find(&stdout, GREETING).is_none() {
            match process.read().await {
                Some((Stream::Stdout, bytes)) => stdout.extend(bytes),
                Some((Stream::Stderr, bytes)) => stderr.extend(bytes),
                None => return Err(no_shell(&stdout, &stderr, sudo)),
            }
            ensure!(stdout.len() + stderr.len() < 1 << 20, "the login prints without end");
            // Sent only when asked for, so that no shell can ever read it as a command.
            if let Some(password) = sudo.and_then(Sudo::password)
                && memmem::find(&stderr, sudo::PROMPT.as_bytes()).is_some()
            {
                ensure!(
                    !password_sent,
                    "sudo refused the password; check -K or ansible_become_password"
                );
                send(&mut process, &format!("{password}\n")).await?;
                stderr.clear();
                password_sent = true;
            }
        }
        process.listen(false);
        let code: Vec<_> =
            SERVER.lines().filter(|line| !line.trim_start().starts_with('#')).collect();
        send(&mut process, &(escape(code.join("\n").as_bytes()) + "\n")).await?;
        Ok(Self { process, kept: Vec::new(), is_spoilt: false })
    }

    pub fn is_alive(&self) -> bool {
        self.process.is_alive() && !self.is_spoilt
    }

    pub async fn run(&mut self, command: &Command<'_>) -> Result<Output> {
        let function = match command.care {
            Care::Brief => "brief",
            Care::Watched => "watched",
            Care::Foreign => "foreign",
        };
        let mark = self.request(command, &command.stdin, function).await?;
        let (output, mut stdout) = self.reply(&mark, command).await?;
        if command.care == Care::Foreign {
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
            self.is_spoilt =
                !matches!(tokio::time::timeout(STRAGGLERS, closed).await, Ok(Some(())));
        }
        self.process.listen(false);
        if command.care != Care::Brief {
            send(&mut self.process, "\n").await?;
        }
        Ok(output)
    }

    /// Uses the shell up, because the end of its input is the end of the file.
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
        // A script that fails, on a full disk say, stops reading; its own words explain more.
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

    async fn request(
        &mut self,
        command: &Command<'_>,
        input: &[u8],
        function: &str,
    ) -> Result<String> {
        let (mut line, mut script) = (String::new(), String::new());
        for part in command.script.parts() {
            let Part::Fixed(text) = part else {
                let inputs = part.code();
                ensure!(
                    !inputs.contains('\0'),
                    "a value holds a NUL character, which no shell can carry"
                );
                script += &word(&inputs);
                continue;
            };
            let place =
                self.kept.iter().position(|kept| std::ptr::eq(*kept, text)).unwrap_or_else(|| {
                    line += &format!("_m_{}={} ", self.kept.len(), word(&part.code()));
                    self.kept.push(text);
                    self.kept.len() - 1
                });
            script += &format!("$_m_{place}");
        }
        let mut random = [0; 12];
        aws_lc_rs::rand::fill(&mut random).map_err(|_| anyhow!("no random numbers"))?;
        let mark = hex::encode(random);
        line += &format!(
            "_m_mark={mark}; _m_script={script} _m_input='{}'; _m_{function}\n",
            escape(input)
        );
        self.process.listen(true);
        send(&mut self.process, &line).await?;
        Ok(mark)
    }

    /// Also gives standard output's frame, for what follows it.
    async fn reply(&mut self, mark: &str, command: &Command<'_>) -> Result<(Output, Frame)> {
        let (mut stdout, mut stderr) = (Frame::new(mark, 3), Frame::new(mark, 0));
        let mut watched = [0, 0];
        loop {
            match self.process.read().await.ok_or_else(lost)? {
                (Stream::Stdout, bytes) => stdout.push(&bytes),
                (Stream::Stderr, bytes) => stderr.push(&bytes),
            }
            if stdout.size() + stderr.size() > OUTPUT_LIMIT {
                bail!("a command printed more than {} MiB, and was stopped", OUTPUT_LIMIT >> 20);
            }
            let streams = [(&stdout, command.watcher), (&stderr, command.error_watcher)];
            for ((frame, watcher), shown) in streams.into_iter().zip(&mut watched) {
                if let Some(watcher) = watcher {
                    *shown += show_lines(frame.body().get(*shown..).unwrap_or_default(), watcher);
                }
            }
            if let (Some(code), Some(_)) = (stdout.trailer(), stderr.trailer()) {
                let code = String::from_utf8_lossy(code).parse().context("the reply is garbled")?;
                let output =
                    Output { code, stdout: stdout.body().into(), stderr: stderr.body().into() };
                return Ok((output, stdout));
            }
        }
    }
}

/// Shows the whole lines in `bytes`, and returns their length.
fn show_lines(bytes: &[u8], watcher: LineWatcher<'_>) -> usize {
    let length = memchr::memrchr(b'\n', bytes).map_or(0, |last| last + 1);
    String::from_utf8_lossy(&bytes[..length]).lines().for_each(watcher);
    length
}

async fn send(process: &mut Process, text: &str) -> Result<(), Unreachable> {
    process.stdin.write_all(text.as_bytes()).await.map_err(|_| lost())?;
    process.stdin.flush().await.map_err(|_| lost())
}

fn lost() -> Unreachable {
    Unreachable("the connection was lost; whether the last command took effect is unknown".into())
}

fn no_shell(stdout: &[u8], stderr: &[u8], sudo: Option<&Sudo>) -> anyhow::Error {
    let said = last_lines(&String::from_utf8_lossy(&[stdout, stderr].join(&b'\n')), 4);
    match sudo.and_then(|sudo| sudo.explain(&said)) {
        Some(refusal) => anyhow!(refusal),
        None if said.is_empty() => Unreachable("the host closed the session at once".into()).into(),
        None => Unreachable(format!("the host gave no shell: {said}")).into(),
    }
}
