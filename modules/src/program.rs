//! Running one of the host's programs.

use std::fmt::Display;

use anyhow::Result;
use muster_events::Kind;
use muster_inventory::{Map, Value, map, text_from};
use muster_tasks::{Care, Output, Script, last_lines};

use crate::{Call, Reply};

/// A command line that no shell reads.
#[derive(Clone, Default)]
pub(crate) struct Words {
    pub words: Vec<String>,
    environment: Vec<(String, String)>,
    folder: Option<String>,
    input: Vec<u8>,
    umask: Option<String>,
    is_steady: bool,
}

macro_rules! words {
    ($($word:expr),* $(,)?) => { $crate::program::Words::default()$(.word($word))* };
}
pub(crate) use words;

impl Words {
    pub fn word(mut self, word: impl Display) -> Self {
        self.words.push(word.to_string());
        self
    }

    pub fn all(self, words: impl IntoIterator<Item = impl Display>) -> Self {
        words.into_iter().fold(self, Self::word)
    }

    pub fn flag(self, flag: &str, on: bool) -> Self {
        self.all(on.then_some(flag))
    }

    pub fn option(self, option: &str, value: Option<impl Display>) -> Self {
        value.into_iter().fold(self, |words, value| words.word(option).word(value))
    }

    pub fn env(mut self, name: &str, value: impl Display) -> Self {
        self.environment.push((name.into(), value.to_string()));
        self
    }

    pub fn inside(self, folder: Option<&str>) -> Self {
        Self { folder: folder.map(str::to_owned), ..self }
    }

    pub fn input(self, input: impl Into<Vec<u8>>) -> Self {
        Self { input: input.into(), ..self }
    }

    pub fn umask(self, umask: Option<String>) -> Self {
        Self { umask, ..self }
    }

    /// It runs to its end even if the controller gives up, as a package manager must.
    pub fn steady(self) -> Self {
        Self { is_steady: true, ..self }
    }

    /// The words of `text`, as a shell would split them.
    pub fn split(self, text: &str) -> Result<Self> {
        Ok(self.all(split_words(text)?))
    }
}

/// Python's `shlex.split`, where `#` starts no comment and `\$` stays as it is in double quotes.
pub(crate) fn split_words(text: &str) -> Result<Vec<String>> {
    let mut words = Vec::new();
    let mut word = None::<String>;
    let mut quote = None;
    let mut chars = text.chars().peekable();
    while let Some(c) = chars.next() {
        match (quote, c) {
            (None, ' ' | '\t' | '\r' | '\n') => words.extend(word.take()),
            (None, '\'' | '"') => (quote, word) = (Some(c), Some(word.unwrap_or_default())),
            (Some(open), _) if c == open => quote = None,
            (None, '\\') => word.get_or_insert_default().extend(chars.next()),
            (Some('"'), '\\') => word
                .get_or_insert_default()
                .push(chars.next_if(|next| matches!(next, '"' | '\\')).unwrap_or(c)),
            _ => word.get_or_insert_default().push(c),
        }
    }
    anyhow::ensure!(quote.is_none(), "No closing quotation");
    words.extend(word);
    Ok(words)
}

/// Python's `splitlines`.
pub(crate) fn lines_of(text: &str) -> Value {
    let is_end =
        |c| matches!(c, '\n'..='\r' | '\x1c'..='\x1e' | '\u{85}' | '\u{2028}' | '\u{2029}');
    text.replace("\r\n", "\n").split_terminator(is_end).collect()
}

#[derive(Default)]
pub(crate) struct Ran {
    pub rc: i64,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        Self {
            rc: output.code.into(),
            stdout: text_from(&output.stdout),
            stderr: text_from(&output.stderr),
        }
    }
}

impl Ran {
    pub fn said(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }

    pub fn is_ok(&self) -> bool {
        self.rc == 0
    }

    pub fn output(&self) -> Map {
        map! {
            "stdout" => &self.stdout,
            "stderr" => &self.stderr,
            "stdout_lines" => lines_of(&self.stdout),
            "stderr_lines" => lines_of(&self.stderr),
        }
    }

    pub fn failure(&self, message: impl Into<Value>) -> Reply {
        Reply::failed(message).with("rc", self.rc).with_all(self.output())
    }

    /// Itself, if `program` succeeded.
    pub fn checked(self, program: &Words) -> Result<Self> {
        if self.is_ok() {
            return Ok(self);
        }
        let said =
            last_lines(if self.stderr.trim().is_empty() { &self.stdout } else { &self.stderr }, 12);
        let line = program.words.join(" ");
        Err(self.failure(format!("'{line}' failed: {said}")).with("cmd", line).into_error())
    }
}

impl Call<'_> {
    fn script_of(&self, program: &Words) -> Script {
        let script = self.script(if program.is_steady {
            include_str!("steady.sh")
        } else {
            r#"need "$1"; [ -z "$UMASK" ] || umask "$UMASK"; exec "$@""#
        });
        let script = script.var("UMASK", program.umask.as_deref().unwrap_or_default());
        let script = program.folder.iter().fold(script, |script, folder| script.in_folder(folder));
        script.env(&program.environment).args(&program.words)
    }

    /// Runs a program that changes nothing, whatever its exit code.
    pub(crate) async fn ask(&self, program: &Words) -> Result<Ran> {
        let command =
            Self::command(self.script_of(program), Care::Brief).stdin(program.input.clone());
        Ok(self.target()?.ask(command).await?.into())
    }

    /// The output of a program that changes nothing and must succeed.
    pub(crate) async fn read(&self, program: &Words) -> Result<String> {
        Ok(self.ask(program).await?.checked(program)?.stdout)
    }

    /// Runs a program that changes the host and must succeed. Check mode withholds it.
    pub(crate) async fn change(&self, program: &Words) -> Result<Ran> {
        self.try_change(program).await?.checked(program)
    }

    pub(crate) async fn try_change(&self, program: &Words) -> Result<Ran> {
        self.launch(self.script_of(program), program.input.clone()).await
    }

    /// Runs a script of other people's programs, and tells of its lines. Check mode withholds it.
    pub(crate) async fn launch(&self, script: Script, input: Vec<u8>) -> Result<Ran> {
        let Some(permit) = self.setting.gate.pass() else { return Ok(Ran::default()) };
        let run = self.setting.run;
        let host = self.vars().name();
        let tell = |line: &str| run.emit(Kind::Output { host: host.into(), line: line.into() });
        let mut command = Self::command(script, Care::Foreign).stdin(input);
        if self.setting.follow && !self.setting.is_secret {
            command.watcher = Some(&tell);
            command.error_watcher = Some(&tell);
        }
        Ok(self.target()?.run(permit, command).await?.into())
    }

    /// The first of `programs` that the host has.
    pub(crate) async fn first_of<'p>(&self, programs: &[&'p str]) -> Result<Option<&'p str>> {
        let found = self
            .probe(
                self.script(r#"for name; do ! has "$name" || field "$name"; done"#).args(programs),
            )
            .await?;
        Ok(programs.iter().copied().find(|name| found.has(name)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_split_as_in_python() {
        let words = split_words(r#"a #b 'c "d' "e \$f \"" g\ h ''"#).unwrap();
        assert_eq!(words, ["a", "#b", "c \"d", "e \\$f \"", "g h", ""]);
        assert!(split_words("'a").is_err());
    }
}
