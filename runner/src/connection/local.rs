//! A shell behind a child process: `sh` for `ansible_connection: local`, or the system's `ssh`.

use std::process::Stdio;

use anyhow::{Context, Result};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::Command;

use super::process::{OutputSink, Process, Stream};

pub fn spawn(command_line: &str) -> Result<Process> {
    start(Command::new("/bin/sh").args(["-c", command_line]))
}

pub fn start(command: &mut Command) -> Result<Process> {
    let mut child = command
        // The shell ends an abandoned command by signalling its whole group.
        .process_group(0)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .context("cannot start a shell")?;
    let pipes = child.stdin.take().zip(child.stdout.take()).zip(child.stderr.take());
    let ((stdin, stdout), stderr) = pipes.context("the shell has no pipes")?;
    let (process, sink) = Process::new(stdin);
    tokio::spawn(pump(stdout, Stream::Stdout, sink.clone()));
    tokio::spawn(pump(stderr, Stream::Stderr, sink));
    Ok(process)
}

async fn pump(mut pipe: impl AsyncRead + Unpin, stream: Stream, sink: OutputSink) {
    let mut buffer = Vec::with_capacity(32 * 1024);
    while let Ok(1..) = pipe.read_buf(&mut buffer).await {
        sink.push(stream, &buffer);
        buffer.clear();
    }
}
