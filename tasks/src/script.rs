//! The one way to make shell text.

use std::fmt::Display;

const PRELUDE: &str = include_str!("prelude.sh");

/// A POSIX shell script whose text is fixed at compile time.
///
/// Values reach it only as quoted variables and arguments, so none can become code. It is not
/// `Debug`, because a value may be a secret.
#[derive(Clone)]
pub struct Script {
    inputs: String,
    bodies: Vec<&'static str>,
}

impl Script {
    pub fn new(body: &'static str) -> Self {
        Self { inputs: String::new(), bodies: vec![body] }
    }

    /// Runs `scripts` in turn, each in a shell of its own, until one fails.
    pub fn sequence(scripts: impl IntoIterator<Item = Self>) -> Self {
        let part = |script: Self| format!("(\n{})\n[ $? = 0 ] || exit 1\n", script.code());
        Self { inputs: scripts.into_iter().map(part).collect(), bodies: Vec::new() }
    }

    /// Puts `functions` before the script's own text.
    pub fn using(mut self, functions: &'static str) -> Self {
        self.bodies.insert(0, functions);
        self
    }

    pub fn var(mut self, name: &'static str, value: impl Display) -> Self {
        self.inputs += &format!("{name}={}\n", quote(&value.to_string()));
        self
    }

    /// Sets `name` to `yes` or to nothing.
    pub fn flag(self, name: &'static str, on: bool) -> Self {
        self.var(name, if on { "yes" } else { "" })
    }

    /// Exports variables to the programs that the script runs, without putting them on any
    /// command line.
    pub fn env<'a>(mut self, variables: impl IntoIterator<Item = &'a (String, String)>) -> Self {
        for (name, value) in variables {
            self.inputs += &format!("export {}\n", quote(&format!("{name}={value}")));
        }
        self
    }

    /// Sets `"$@"`.
    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.inputs += "set --";
        for arg in args {
            self.inputs += " ";
            self.inputs += &quote(arg.as_ref());
        }
        self.inputs += "\n";
        self
    }

    pub fn render(&self) -> String {
        let mut text = String::new();
        push_code(&mut text, PRELUDE);
        text + &self.code()
    }

    fn code(&self) -> String {
        let mut text = self.inputs.clone();
        for body in &self.bodies {
            push_code(&mut text, body);
        }
        text
    }
}

/// The remote shell reads a byte at a time, so comments are not worth sending.
fn push_code(text: &mut String, code: &str) {
    for line in code.lines().map(str::trim_start) {
        if !line.is_empty() && !line.starts_with("# ") {
            *text += line;
            *text += "\n";
        }
    }
}

/// One shell word that means exactly `text`.
pub fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}
