//! What is printed for one event: messages, each for a stream and for the log.

use std::fmt::Display;

use console::Style;
use muster_events::Kind;

use super::text::{self, heading};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    Stdout,
    Stderr,
}

impl Stream {
    /// `text` in the colour of failures, if this stream shows colours.
    pub fn in_red(self, text: &str) -> String {
        let red = Style::new().red();
        coloured(&if self == Self::Stderr { red.for_stderr() } else { red }, text)
    }
}

pub struct Message {
    /// One or more lines. The last one may lack its line end.
    pub text: String,
    pub stream: Stream,
    /// The message's level in `log_path`, or `None` if it is only for the screen.
    pub level: Option<&'static str>,
}

#[derive(Default)]
pub struct Printout(pub Vec<Message>);

impl Printout {
    /// An event in muster's own words. Warnings and errors go to standard error whatever `stream` is.
    pub fn of(event: &Kind, is_verbose: bool, stream: Stream) -> Self {
        let mut printout = Self::default();
        let text = text::describe(event, is_verbose);
        let text = text.strip_suffix('\n').unwrap_or(&text);
        match event {
            _ if text.is_empty() => {}
            Kind::Warning { .. } => printout.add(Stream::Stderr, "WARNING", text),
            Kind::Error { .. } => printout.add(Stream::Stderr, "ERROR", text),
            _ => text.split('\n').for_each(|line| printout.add(stream, "INFO", line)),
        }
        printout
    }

    pub fn add(&mut self, stream: Stream, level: &'static str, text: impl Display) {
        self.0.push(Message { text: text.to_string(), stream, level: Some(level) });
    }

    pub fn say(&mut self, text: impl Display) {
        self.add(Stream::Stdout, "INFO", text);
    }

    pub fn say_unlogged(&mut self, text: impl Display) {
        self.0.push(Message { text: text.to_string(), stream: Stream::Stdout, level: None });
    }

    pub fn banner(&mut self, title: &str) {
        self.say(heading(title).trim_end());
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn only_warnings(mut self) -> Self {
        self.0.retain(|message| message.level == Some("WARNING"));
        self
    }

    /// The text of both streams together.
    pub fn into_text(self) -> String {
        self.0.into_iter().map(Message::into_lines).collect()
    }

    /// Writes the messages, with one write for those that follow each other on a stream.
    pub fn print(self) {
        let mut messages = self.0.into_iter().peekable();
        while let Some(first) = messages.next() {
            let stream = first.stream;
            let mut text = first.into_lines();
            while let Some(next) = messages.next_if(|next| next.stream == stream) {
                text += &next.into_lines();
            }
            super::print(&text, stream == Stream::Stderr);
        }
    }
}

impl Message {
    fn into_lines(self) -> String {
        if self.text.ends_with('\n') { self.text } else { self.text + "\n" }
    }
}

/// Leaves a final line end outside the colour, where it counts as the message's own.
pub fn coloured(colour: &Style, text: &str) -> String {
    match text.strip_suffix('\n') {
        Some(lines) => format!("{}\n", colour.apply_to(lines)),
        None => colour.apply_to(text).to_string(),
    }
}
