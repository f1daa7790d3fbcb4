//! `command`, `shell` and `raw`.

use anyhow::Result;
use jiff::Zoned;
use muster_inventory::{Map, Value, bytes_of, map};
use muster_tasks::Script;

use super::jobs;
use crate::arguments::{
    HostPath, TextField, WithMap, arguments, ensure_any_given, ensure_exclusive,
};
use crate::catalogue::{Spec, module};
use crate::program::{CommandResult, split_words};
use crate::{Call, Reply};

pub const COMMAND: Spec = module!("command", CommandArgs, command).with_command();

arguments! {
    struct CommandArgs {
        #[aliases("_raw_params")]
        cmd: Option<String>,
        argv: Vec<String>,
        guards: GuardArgs,
        streams: StreamArgs,
        expand_argument_vars: bool = true,
        executable: Option<String>,
    }
}

arguments! {
    /// Where a command runs, and the files that decide whether it does.
    pub(super) struct GuardArgs {
        chdir: Option<HostPath>,
        creates: Option<HostPath>,
        removes: Option<HostPath>,
    }
}

arguments! {
    struct StreamArgs {
        stdin: Option<String>,
        stdin_add_newline: bool = true,
        strip_empty_ends: bool = true,
    }
}

pub const SHELL: Spec = module!("shell", ShellArgs, shell).with_command();

arguments! {
    struct ShellArgs {
        #[aliases("_raw_params")]
        cmd: Option<String>,
        guards: GuardArgs,
        executable: Option<HostPath>,
        streams: StreamArgs,
    }
}

pub const RAW: Spec = module!("raw", RawArgs, raw).with_command().without_check_mode();

arguments! {
    struct RawArgs {
        _raw_params: String,
        executable: Option<String>,
        ignored: WithMap<IgnoredArgs>,
    }
}

arguments! {
    /// The parameters that `raw` accepts and does not use, as in Ansible.
    #[expect(dead_code, reason = "only their names are read, for a warning")]
    struct IgnoredArgs {
        chdir: Option<String>,
        creates: Option<String>,
        removes: Option<String>,
        stdin: Option<String>,
        stdin_add_newline: Option<String>,
        strip_empty_ends: Option<String>,
        warn: Option<String>,
    }
}

async fn command(call: &Call<'_>, args: &CommandArgs) -> Result<Reply> {
    if let Some(executable) = args.executable.as_deref() {
        call.warn_in_result(format!(
            "executable is no longer supported by command; use shell to run {executable}"
        ));
    }
    if call.release().command_checks_its_form_as_arguments() {
        let forms = ["_raw_params", "cmd", "argv"];
        let are_given = [args.cmd.is_some(), !args.argv.is_empty()];
        ensure_exclusive(&forms, &are_given)?;
        ensure_any_given(&forms, &are_given)?;
    }
    let unexpanded = match (args.cmd.or_empty().trim(), &args.argv) {
        ("", argv) => argv.clone(),
        (line, argv) if argv.is_empty() => split_words(line)?,
        _ => {
            return Ok(Reply::failed("only command or argv can be given, not both").with("rc", 256));
        }
    };
    let mut words = Vec::new();
    for word in &unexpanded {
        words.push(if args.expand_argument_vars { call.expand(word).await? } else { word.clone() });
    }
    execute(call, &args.guards, &args.streams, Value::from_iter(&unexpanded), words).await
}

async fn shell(call: &Call<'_>, args: &ShellArgs) -> Result<Reply> {
    let line = args.cmd.or_empty();
    let default_shell = call.task.shell()?;
    let words =
        [args.executable.non_empty().unwrap_or(&default_shell), "-c", line].map(String::from);
    let words: Vec<String> = if line.trim().is_empty() { Vec::new() } else { words.into() };
    execute(call, &args.guards, &args.streams, line.into(), words).await
}

async fn raw(call: &Call<'_>, args: &RawArgs) -> Result<Reply> {
    let mut unused: Vec<_> = args.ignored.map.keys().filter_map(Value::as_str).collect();
    unused.extend((!call.task.environment.is_empty()).then_some("environment"));
    if !unused.is_empty() {
        call.warn(format!("as in Ansible, raw runs without regard to {}", unused.join(", ")));
    }
    let connection = call.connection()?;
    // If this is empty, raw.sh uses the login shell, as sshd would.
    let shell = match args.executable.non_empty() {
        Some(line) => split_words(line)?,
        None if connection.settings().has_become() => vec![call.task.shell()?],
        None if connection.address().is_none() => vec![call.task.configured_shell()],
        None => Vec::new(),
    };
    let script = Script::bare(include_str!("raw.sh"));
    let script = call.task.folder.iter().fold(script, |script, folder| script.in_folder(folder));
    let script = script.var("_m_line", &args._raw_params).args(shell);
    Ok(reply_of(&call.run_as_on_terminal(script, Vec::new()).await?))
}

pub(super) fn reply_of(result: &CommandResult) -> Reply {
    let reply = Reply::new(true).with("rc", result.rc).with_all(result.output());
    if result.is_ok() {
        reply
    } else {
        reply.with("failed", true).with("msg", "non-zero return code")
    }
}

impl GuardArgs {
    /// Makes `script` run in `chdir`.
    pub fn in_folder(&self, script: Script) -> Script {
        self.chdir.non_empty().into_iter().fold(script, Script::in_folder)
    }
}

/// Checks `creates` and `removes`. If one of them stops the command, returns its path and the
/// reason, such as "exists".
async fn reason_to_skip(
    call: &Call<'_>,
    guards: &GuardArgs,
) -> Result<Option<(String, &'static str)>> {
    let paths = [guards.chdir.or_empty(), guards.creates.or_empty(), guards.removes.or_empty()];
    if paths.iter().all(|path| path.is_empty()) {
        return Ok(None);
    }
    let found = call.probe(call.script(include_str!("guards.sh")).args(paths)).await?;
    let stop = |path: Option<&str>, reason| Some((path?.to_owned(), reason));
    let by_creates = stop(guards.creates.non_empty(), "exists").filter(|_| found.has("created"));
    let by_removes =
        stop(guards.removes.non_empty(), "does not exist").filter(|_| !found.has("removable"));
    Ok(by_creates.or(by_removes))
}

async fn execute(
    call: &Call<'_>,
    guards: &GuardArgs,
    streams: &StreamArgs,
    reported_command: Value,
    words: Vec<String>,
) -> Result<Reply> {
    let empty_reply = |changed: bool| {
        let nothing = || Value::Null;
        let values = map! {
            "rc" => 0,
            "cmd" => &reported_command,
            "start" => nothing(),
            "end" => nothing(),
            "delta" => nothing(),
            "msg" => "",
        };
        Reply::new(changed).with_all(CommandResult::default().output()).with_all(values)
    };
    let Some(program) = words.first() else {
        return Ok(empty_reply(false)
            .with_all(map! { "failed" => true, "rc" => 256, "msg" => "no command given" }));
    };
    match reason_to_skip(call, guards).await {
        Err(error) if error.is::<muster_tasks::Unreachable>() => return Err(error),
        Err(error) => {
            return Ok(empty_reply(false).with_all(
                map! { "failed" => true, "rc" => Value::Null, "msg" => error.to_string() },
            ));
        }
        Ok(Some((path, reason))) => {
            let skipped = CommandResult {
                stdout: format!("skipped, since {path} {reason}"),
                ..CommandResult::default()
            };
            let verb = if call.is_check() { "Would" } else { "Did" };
            let reply = empty_reply(false)
                .with_all(skipped.output())
                .with("msg", format!("{verb} not run command since '{path}' {reason}"));
            return match call.task.job {
                Some(job) => jobs::as_finished_job(call, job, async { Ok(reply) }).await,
                None => Ok(reply),
            };
        }
        Ok(None) if call.is_check() => {
            let is_guarded = guards.creates.is_some() || guards.removes.is_some();
            let reply =
                empty_reply(is_guarded).with("msg", "Command would have run if not in check mode");
            return Ok(if is_guarded { reply } else { reply.with("skipped", true) });
        }
        Ok(None) => {}
    }
    let mut input = bytes_of(streams.stdin.or_empty());
    input.extend((!input.is_empty() && streams.stdin_add_newline).then_some(b'\n'));
    if let Some(job) = call.task.job {
        let strip = streams.strip_empty_ends;
        return jobs::start(call, job, guards, strip, &words, input, reported_command).await;
    }
    let start = Zoned::now();
    let script = guards.in_folder(call.bare_script(r#"exec "$@""#)).args(&words);
    let result = call.run_script(script, input).await?;
    if let Some((errno, reason)) = start_error(call, guards, &result, program).await? {
        let mut message = format!("[Errno {errno}] {reason}: b'{program}'");
        if call.release().keeps_os_error_out_of_message() {
            call.warn(format!("cannot run {program}: {reason}"));
            message = "Error executing command.".into();
        }
        return Ok(empty_reply(false).with_all(
            map! { "failed" => true, "rc" => errno, "msg" => message, "cmd" => words.join(" ") },
        ));
    }
    // A shell cannot tell a signal from an exit code of 128 plus its number.
    if let signal @ 1..=31 = result.rc - 128 {
        let rc = result.rc;
        call.warn(format!(
            "rc {rc} may mean an end by signal {signal}, for which Ansible gives -{signal}"
        ));
    }
    Ok(finished_reply(call, result, streams.strip_empty_ends, reported_command)
        .with_all(timing_fields(&start, &Zoned::now())))
}

/// The errno and its text, if `program` could not be started. A shell exits with 126 or 127 in that
/// case, but so may the program itself, so the host is checked.
async fn start_error(
    call: &Call<'_>,
    guards: &GuardArgs,
    result: &CommandResult,
    program: &str,
) -> Result<Option<(i64, &'static str)>> {
    if !matches!(result.rc, 126 | 127) {
        return Ok(None);
    }
    let script = guards.in_folder(call.bare_script(include_str!("startable.sh")));
    let found = call.probe(script.args([program])).await?;
    Ok([(2, "No such file or directory"), (13, "Permission denied")]
        .into_iter()
        .find(|(errno, _)| found.number("error") == Some(*errno)))
}

pub(super) fn finished_reply(
    call: &Call<'_>,
    mut result: CommandResult,
    strip: bool,
    reported_command: Value,
) -> Reply {
    for text in [&mut result.stdout, &mut result.stderr].into_iter().filter(|_| strip) {
        text.truncate(text.trim_end_matches(['\r', '\n']).len());
    }
    let mut reply = Reply::new(true).with("msg", "").with_all(reply_of(&result).values);
    if !result.is_ok() && call.release().command_failure_is_a_sentence() {
        reply.set("msg", "The command exited with a non-zero return code.");
    }
    reply.with("cmd", reported_command)
}

pub(super) fn timing_fields(start: &Zoned, end: &Zoned) -> Map {
    let text = |time: &Zoned| time.strftime("%Y-%m-%d %H:%M:%S%.6f").to_string();
    let elapsed = Value::Duration(end.duration_since(start).as_micros().try_into().unwrap_or(0));
    map! { "start" => text(start), "end" => text(end), "delta" => elapsed.to_string() }
}
