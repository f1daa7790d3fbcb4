//! The errors of a jobs file, each with its line and, where there is one, the likely intention.

use std::fmt::Display;

use muster_values::did_you_mean;
use muster_values::yaml::Node;

/// What is wrong, and the keys and indexes that lead there, with dots between them.
pub struct Mistake {
    pub path: String,
    pub message: String,
}

pub type Checked<T = ()> = Result<T, Mistake>;

impl Mistake {
    pub fn at(path: impl Display, message: impl Display) -> Self {
        Self { path: path.to_string(), message: format!("{message:#}") }
    }

    /// The line of the key, or of as much of the way to it as the file has.
    pub fn line_in(&self, mut node: &Node) -> usize {
        let mut line = node.line;
        for step in self.path.split('.') {
            let item = step.parse().ok().and_then(|index: usize| node.items().get(index));
            // YAML 1.1 reads the key `on` as true.
            let written = if step == "on" { "True" } else { step };
            let entry = node.entries().iter().rfind(|(key, _)| key.value.to_string() == written);
            let Some((start, inner)) = item.map(|item| (item, item)).or(entry.map(|(k, v)| (k, v)))
            else {
                break;
            };
            line = start.line;
            node = inner;
        }
        line.max(1)
    }

    /// Reads one of serde_yaml's errors, such as ``jobs[0]: unknown field `x`, expected one of …``.
    pub fn from_yaml(error: &serde_yaml::Error) -> Self {
        let text = error.to_string();
        let text = text.rsplit_once(" at line ").map_or(&*text, |(start, _)| start);
        let placed = text.split_once(": ").filter(|(path, _)| !path.contains(' '));
        let (path, message) = placed.unwrap_or(("", text));
        let mut path = path.replace('[', ".").replace(']', "");
        let mut quoted = message.split('`').skip(1).step_by(2);
        let message = match quoted.next() {
            Some(word) if message.starts_with("unknown ") => {
                let is_key = message.starts_with("unknown field");
                let known = Vec::from_iter(quoted);
                if is_key {
                    path = format!("{path}.{word}").trim_start_matches('.').into();
                }
                let advice = match did_you_mean(word, &known) {
                    none if none.is_empty() => format!("; it may be {}", known.join(", ")),
                    advice => advice,
                };
                format!("unknown {} `{word}`{advice}", if is_key { "key" } else { "value" })
            }
            Some(key) if message.starts_with("duplicate field") => {
                path = format!("{path}.{key}").trim_start_matches('.').into();
                format!("`{key}` is there twice")
            }
            Some(key) if message.starts_with("missing field") => format!("`{key}` is missing"),
            _ => {
                let key = path.rsplit('.').find(|step| step.parse::<usize>().is_err());
                format!(
                    "{}: {}",
                    key.filter(|key| !key.is_empty()).unwrap_or("the file"),
                    redacted(message)
                )
            }
        };
        Self { path, message }
    }
}

/// Removes the quoted value from an error. A misplaced value may be a secret, and the web pages
/// show the error.
fn redacted(message: &str) -> String {
    let around_value = message
        .split_once("string \"")
        .and_then(|(before, rest)| Some((before, rest.rsplit_once("\", expected")?.1)));
    match around_value {
        Some((before, after)) => format!("{before}text, expected{after}"),
        None => message.into(),
    }
}

/// Returns a [`Mistake`] at `path` unless the condition holds.
macro_rules! require {
    ($condition:expr, $path:expr, $($message:tt)+) => {
        if !$condition {
            return Err($crate::file::mistake::Mistake::at($path, format_args!($($message)+)));
        }
    };
}
pub(super) use require;
