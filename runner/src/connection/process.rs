//! A running program's pipes, whether it is local or at the end of an SSH channel.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stream {
    Stdout,
    Stderr,
}

/// A running program. Dropping this closes the program's input.
pub struct Process {
    pub stdin: Box<dyn AsyncWrite + Send + Sync + Unpin>,
    output: UnboundedReceiver<(Stream, Vec<u8>)>,
    listening: Arc<AtomicBool>,
}

/// Accepts a program's output without ever waiting, because one unread channel stalls a whole
/// connection.
#[derive(Clone)]
pub struct OutputSink {
    output: UnboundedSender<(Stream, Vec<u8>)>,
    listening: Arc<AtomicBool>,
}

impl Process {
    pub fn new(stdin: impl AsyncWrite + Send + Sync + Unpin + 'static) -> (Self, OutputSink) {
        let (sender, output) = unbounded_channel();
        let listening = Arc::new(AtomicBool::new(true));
        let sink = OutputSink { output: sender, listening: listening.clone() };
        (Self { stdin: Box::new(stdin), output, listening }, sink)
    }

    pub async fn send(&mut self, text: &str) -> std::io::Result<()> {
        self.stdin.write_all(text.as_bytes()).await?;
        self.stdin.flush().await
    }

    /// The next piece of output, or `None` once the program is gone.
    pub async fn read(&mut self) -> Option<(Stream, Vec<u8>)> {
        self.output.recv().await
    }

    /// Output is thrown away while nobody listens, so a stray daemon cannot fill memory.
    pub fn listen(&self, listening: bool) {
        self.listening.store(listening, Ordering::SeqCst);
    }

    pub fn is_alive(&self) -> bool {
        !self.output.is_closed()
    }
}

impl OutputSink {
    pub fn push(&self, stream: Stream, bytes: &[u8]) {
        if self.listening.load(Ordering::SeqCst) {
            // Sending fails only if the process has been dropped, and then nobody needs the output.
            self.output.send((stream, bytes.to_vec())).ok();
        }
    }

    /// Completes when the [`Process`] has been dropped.
    pub async fn closed(&self) {
        self.output.closed().await;
    }
}
