//! The one way to make shell text.

use std::fmt::Display;

const PRELUDE: &str = include_str!("prelude.sh");

/// A POSIX shell script whose text is fixed at compile time.
///
/// Values reach it only as quoted variables and arguments, so none can become code. It is not
/// `Debug`, because a value may be a secret.
#[derive(Clone)]
pub struct Script {
    prelude: &'static str,
    inputs: String,
    bodies: Vec<&'static str>,
}

/// Data that is sent to a shell once, and that the shell keeps. Its memory is never freed, so make
/// each payload only once.
#[derive(Clone, Copy)]
pub struct CachedPayload(&'static str);

impl CachedPayload {
    /// `word` must have no white space.
    pub fn new(word: &str) -> Self {
        Self(format!("_m_cargo=\"$_m_cargo \"{}\n", quote(word)).leak())
    }
}

impl Script {
    pub fn new(body: &'static str) -> Self {
        Self { prelude: PRELUDE, ..Self::bare(body) }
    }

    /// A script without the prelude, so it has the login's `PATH`, locale and umask.
    pub fn bare(body: &'static str) -> Self {
        Self { prelude: "", inputs: String::new(), bodies: vec![body] }
    }

    /// Runs the script in `folder`. The script fails if there is no such folder.
    pub fn in_folder(mut self, folder: &str) -> Self {
        let start = if folder.starts_with('/') { "" } else { "./" };
        self.inputs += &format!("cd -P {start}{} || exit\n", quote(folder));
        self
    }

    /// Runs `scripts` in turn, each in a shell of its own, until one fails.
    pub fn sequence(scripts: impl IntoIterator<Item = Self>) -> Self {
        let part = |script: Self| format!("(\n{})\n[ $? = 0 ] || exit 1\n", script.code());
        Self {
            prelude: PRELUDE,
            inputs: scripts.into_iter().map(part).collect(),
            bodies: Vec::new(),
        }
    }

    /// Makes the script run only if `probe` prints the field `due`.
    pub fn only_if(mut self, probe: &Self) -> Self {
        self.inputs.insert_str(
            0,
            &format!("(\n{}) 2>/dev/null | grep -q 'field due' || exit 0\n", probe.code()),
        );
        self
    }

    /// Puts `functions` before the script's own text.
    pub fn using(mut self, functions: &'static str) -> Self {
        self.bodies.insert(0, functions);
        self
    }

    /// Sets `_m_cargo` to the words of `payloads`.
    pub fn with_payloads(mut self, payloads: &[CachedPayload]) -> Self {
        self.bodies.splice(0..0, payloads.iter().map(|payload| payload.0));
        self.var("_m_cargo", "")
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

    /// The script's parts, in order. A shell that has been sent a fixed part can keep it.
    pub fn parts(&self) -> impl Iterator<Item = Part<'_>> {
        let bodies = self.bodies.iter().copied().map(Part::Fixed);
        [Part::Fixed(self.prelude), Part::Inputs(&self.inputs)].into_iter().chain(bodies)
    }

    /// Whether the script ignores SIGTERM, because stopping halfway would do harm.
    pub fn must_finish(&self) -> bool {
        self.bodies.iter().any(|body| body.contains("\ntrap '' HUP TERM PIPE\n"))
    }

    pub fn render(&self) -> String {
        self.parts().map(|part| part.code()).collect()
    }

    /// The script's text without the prelude.
    pub fn code(&self) -> String {
        self.parts().skip(1).map(|part| part.code()).collect()
    }
}

pub enum Part<'a> {
    Fixed(&'static str),
    Inputs(&'a str),
}

impl Part<'_> {
    /// The part's text. Comments are removed from a fixed part, because the remote shell reads a
    /// byte at a time.
    pub fn code(&self) -> String {
        match self {
            Self::Inputs(text) => (*text).to_owned(),
            Self::Fixed(text) => {
                let lines = text.lines().map(str::trim_start);
                lines
                    .filter(|line| !line.is_empty() && !line.starts_with("# "))
                    .flat_map(|line| [line, "\n"])
                    .collect()
            }
        }
    }
}

/// One shell word that means exactly `text`.
pub fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}
