//! Running one of the host's programs.

use std::borrow::Cow;
use std::fmt::Display;

use anyhow::Result;
use muster_events::Kind;
use muster_inventory::{Map, Value, map, text_from};
use muster_tasks::{Output, Script, Supervision, last_lines};
use muster_values::text::is_line_end;

use crate::{Call, Reply};

/// A program and its arguments, which no shell interprets.
#[derive(Clone, Default)]
pub(crate) struct CommandLine {
    pub words: Vec<String>,
    environment: Vec<(String, String)>,
    folder: Option<String>,
    input: Vec<u8>,
    umask: Option<String>,
    is_uninterruptible: bool,
}

macro_rules! command_line {
    ($($word:expr),* $(,)?) => { $crate::program::CommandLine::default()$(.arg($word))* };
}
pub(crate) use command_line;

impl CommandLine {
    pub fn arg(mut self, word: impl Display) -> Self {
        self.words.push(word.to_string());
        self
    }

    pub fn args(self, words: impl IntoIterator<Item = impl Display>) -> Self {
        words.into_iter().fold(self, Self::arg)
    }

    pub fn flag(self, flag: &str, on: bool) -> Self {
        self.args(on.then_some(flag))
    }

    pub fn option(self, option: &str, value: Option<impl Display>) -> Self {
        value.into_iter().fold(self, |words, value| words.arg(option).arg(value))
    }

    pub fn env(mut self, name: &str, value: impl Display) -> Self {
        self.environment.push((name.into(), value.to_string()));
        self
    }

    pub fn in_folder(self, folder: Option<&str>) -> Self {
        Self { folder: folder.map(str::to_owned), ..self }
    }

    pub fn input(self, input: impl Into<Vec<u8>>) -> Self {
        Self { input: input.into(), ..self }
    }

    pub fn umask(self, umask: Option<String>) -> Self {
        Self { umask, ..self }
    }

    /// Makes the program run to its end even if the controller gives up, as a package manager must.
    pub fn uninterruptible(self) -> Self {
        Self { is_uninterruptible: true, ..self }
    }

    /// Appends the words of `text`, split as a shell would split them.
    pub fn split(self, text: &str) -> Result<Self> {
        Ok(self.args(split_words(text)?))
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
            (None, '\'' | '"') => {
                quote = Some(c);
                word = Some(word.unwrap_or_default());
            }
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

/// The lines of a host's output, as Python's `splitlines` gives them. They are marked as unsafe
/// here, so that a long list need not be copied to mark them.
pub(crate) fn lines_of(text: &str) -> Value {
    let text =
        if text.contains('\r') { Cow::from(text.replace("\r\n", "\n")) } else { text.into() };
    text.split_terminator(is_line_end).map(|line| Value::from(line).into_unsafe()).collect()
}

#[derive(Default)]
pub(crate) struct CommandResult {
    pub rc: i64,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for CommandResult {
    fn from(output: Output) -> Self {
        Self {
            rc: output.code.into(),
            stdout: text_from(&output.stdout),
            stderr: text_from(&output.stderr),
        }
    }
}

impl CommandResult {
    pub fn combined_output(&self) -> String {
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

    /// Returns this result if `program` succeeded, and otherwise an error that quotes its output.
    pub fn checked(self, program: &CommandLine) -> Result<Self> {
        if self.is_ok() {
            return Ok(self);
        }
        let output = if self.stderr.trim().is_empty() { &self.stdout } else { &self.stderr };
        let reason = last_lines(output, 12);
        let line = program.words.join(" ");
        Err(self.failure(format!("'{line}' failed: {reason}")).with("cmd", line).into_error())
    }
}

impl Call<'_> {
    fn script_for(&self, program: &CommandLine) -> Script {
        let body = if program.is_uninterruptible {
            include_str!("uninterruptible.sh")
        } else {
            r#"need "$1"; [ -z "$UMASK" ] || umask "$UMASK"; exec "$@""#
        };
        let script = self.script(body);
        let script = script.var("UMASK", program.umask.as_deref().unwrap_or_default());
        let script = program.folder.iter().fold(script, |script, folder| script.in_folder(folder));
        script.env(&program.environment).args(&program.words)
    }

    /// Runs a program that changes nothing, whatever its exit code.
    pub(crate) async fn query(&self, program: &CommandLine) -> Result<CommandResult> {
        let command = Self::command(self.script_for(program), Supervision::Brief)
            .stdin(program.input.clone());
        Ok(self.target()?.query(command).await?.into())
    }

    /// Runs a program that changes nothing and must succeed, and returns its output.
    pub(crate) async fn read(&self, program: &CommandLine) -> Result<String> {
        Ok(self.query(program).await?.checked(program)?.stdout)
    }

    /// Runs a program that changes the host and must succeed. Check mode skips it.
    pub(crate) async fn change(&self, program: &CommandLine) -> Result<CommandResult> {
        self.try_change(program).await?.checked(program)
    }

    pub(crate) async fn try_change(&self, program: &CommandLine) -> Result<CommandResult> {
        self.run_script(self.script_for(program), program.input.clone()).await
    }

    /// Runs a script that starts programs which are not muster's own. If the task follows output,
    /// each line is emitted as an event. Check mode skips the script.
    pub(crate) async fn run_script(&self, script: Script, input: Vec<u8>) -> Result<CommandResult> {
        let Some(permit) = self.task.gate.pass() else { return Ok(CommandResult::default()) };
        let run = self.task.run;
        let host = self.vars().name();
        let emit_line =
            |line: &str| run.emit(Kind::Output { host: host.into(), line: line.into() });
        let mut command = Self::command(script, Supervision::Foreign).stdin(input);
        if self.task.follow && !self.task.is_secret {
            command.watcher = Some(&emit_line);
            command.error_watcher = Some(&emit_line);
        }
        Ok(self.target()?.run(permit, command).await?.into())
    }

    /// The first of `programs` that the host has.
    pub(crate) async fn first_installed<'p>(
        &self,
        programs: &[&'p str],
    ) -> Result<Option<&'p str>> {
        let script = self.script(r#"for name; do ! has "$name" || field "$name"; done"#);
        let found = self.probe(script.args(programs)).await?;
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
