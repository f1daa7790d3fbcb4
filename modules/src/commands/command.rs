//! `command`, `shell` and `raw`.

use anyhow::Result;
use jiff::Zoned;
use muster_inventory::{Map, Value, bytes_of, map};
use muster_tasks::Script;

use super::jobs;
use crate::catalogue::{Spec, module};
use crate::program::{Ran, split_words};
use crate::{Call, Reply};

pub const COMMAND: Spec = module(
    "command",
    "cmd|_raw_params argv:list chdir:path creates:path removes:path stdin stdin_add_newline:bool=yes \
     strip_empty_ends:bool=yes expand_argument_vars:bool=yes executable",
    |call| Box::pin(command(call)),
)
.with_command();

pub const SHELL: Spec = module(
    "shell",
    "cmd|_raw_params chdir:path creates:path removes:path executable:path stdin stdin_add_newline:bool=yes \
     strip_empty_ends:bool=yes",
    |call| Box::pin(shell(call)),
)
.with_command();

pub const RAW: Spec = module(
    "raw",
    "_raw_params! executable chdir creates removes stdin stdin_add_newline strip_empty_ends warn",
    |call| Box::pin(raw(call)),
)
.with_command()
.without_check_mode();

async fn command(call: &Call<'_>) -> Result<Reply> {
    if let Some(executable) = call.text("executable") {
        call.warn(format!("command does not use executable; use shell to run {executable}"));
    }
    let written = match (call.word("cmd").trim(), call.list("argv")) {
        ("", argv) => argv,
        (line, argv) if argv.is_empty() => split_words(line)?,
        _ => {
            return Ok(Reply::failed("only command or argv can be given, not both").with("rc", 256));
        }
    };
    let mut words = Vec::new();
    for word in &written {
        words.push(if call.flag("expand_argument_vars") {
            call.expand(word).await?
        } else {
            word.clone()
        });
    }
    execute(call, Value::from_iter(&written), words).await
}

async fn shell(call: &Call<'_>) -> Result<Reply> {
    let line = call.word("cmd");
    let usual = call.setting.shell()?;
    let words = [call.filled("executable").unwrap_or(&usual), "-c", line].map(String::from);
    execute(call, line.into(), if line.trim().is_empty() { Vec::new() } else { words.into() }).await
}

async fn raw(call: &Call<'_>) -> Result<Reply> {
    let given = call.0.keys().filter_map(Value::as_str);
    let mut unused: Vec<_> =
        given.filter(|name| !["_raw_params", "executable"].contains(name)).collect();
    unused.extend((!call.setting.environment.is_empty()).then_some("environment"));
    if !unused.is_empty() {
        call.warn(format!("as in Ansible, raw runs without regard to {}", unused.join(", ")));
    }
    let connection = call.connection()?;
    // With no words, it is the login's shell, as sshd would start it.
    let shell = match call.filled("executable") {
        Some(line) => split_words(line)?,
        None if connection.settings().has_become() => vec![call.setting.shell()?],
        None if connection.address().is_none() => vec![call.setting.configured_shell()],
        None => Vec::new(),
    };
    let script = Script::bare(include_str!("raw.sh"));
    let script = call.setting.folder.iter().fold(script, |script, folder| script.in_folder(folder));
    let script = script.var("_m_line", call.word("_raw_params")).args(shell);
    Ok(reply_of(&call.launch_as_on_terminal(script, Vec::new()).await?))
}

pub(super) fn reply_of(ran: &Ran) -> Reply {
    let reply = Reply::new(true).with("rc", ran.rc).with_all(ran.output());
    if ran.is_ok() { reply } else { reply.with("failed", true).with("msg", "non-zero return code") }
}

pub(super) fn in_folder(call: &Call<'_>, script: Script) -> Script {
    call.filled("chdir").into_iter().fold(script, Script::in_folder)
}

/// The path of `creates` or `removes`, and the words for why it stops the command, if one does.
async fn obstacle(call: &Call<'_>) -> Result<Option<(String, &'static str)>> {
    if ["chdir", "creates", "removes"].iter().all(|name| call.filled(name).is_none()) {
        return Ok(None);
    }
    let script = call
        .script(include_str!("guards.sh"))
        .args(["chdir", "creates", "removes"].map(|name| call.word(name)));
    let found = call.probe(script).await?;
    let stop = |name: &str, why| Some((call.filled(name)?.to_owned(), why));
    Ok(stop("creates", "exists").filter(|_| found.has("created")).or(stop(
        "removes",
        "does not exist",
    )
    .filter(|_| !found.has("removable"))))
}

async fn execute(call: &Call<'_>, shown: Value, words: Vec<String>) -> Result<Reply> {
    let blank = |changed: bool| {
        let nothing = || Value::Null;
        let values = map! { "rc" => 0, "cmd" => &shown, "start" => nothing(), "end" => nothing(), "delta" => nothing(), "msg" => "" };
        Reply::new(changed).with_all(Ran::default().output()).with_all(values)
    };
    let Some(program) = words.first() else {
        return Ok(blank(false)
            .with_all(map! { "failed" => true, "rc" => 256, "msg" => "no command given" }));
    };
    match obstacle(call).await {
        Err(error) if error.is::<muster_tasks::Unreachable>() => return Err(error),
        Err(error) => {
            return Ok(blank(false).with_all(
                map! { "failed" => true, "rc" => Value::Null, "msg" => error.to_string() },
            ));
        }
        Ok(Some((path, why))) => {
            let said = Ran { stdout: format!("skipped, since {path} {why}"), ..Ran::default() };
            let did = if call.is_check() { "Would" } else { "Did" };
            let reply = blank(false)
                .with_all(said.output())
                .with("msg", format!("{did} not run command since '{path}' {why}"));
            return match call.setting.job {
                Some(job) => jobs::as_finished_job(call, job, async { Ok(reply) }).await,
                None => Ok(reply),
            };
        }
        Ok(None) if call.is_check() => {
            let is_guarded = call.has("creates") || call.has("removes");
            let reply =
                blank(is_guarded).with("msg", "Command would have run if not in check mode");
            return Ok(if is_guarded { reply } else { reply.with("skipped", true) });
        }
        Ok(None) => {}
    }
    let mut input = bytes_of(call.word("stdin"));
    input.extend((!input.is_empty() && call.flag("stdin_add_newline")).then_some(b'\n'));
    if let Some(job) = call.setting.job {
        return jobs::start(call, job, &words, input, shown).await;
    }
    let start = Zoned::now();
    let ran =
        call.launch(in_folder(call, call.bare_script(r#"exec "$@""#)).args(&words), input).await?;
    if let Some((number, reason)) = why_not_started(call, &ran, program).await? {
        let message = format!("[Errno {number}] {reason}: b'{program}'");
        return Ok(blank(false).with_all(
            map! { "failed" => true, "rc" => number, "msg" => message, "cmd" => words.join(" ") },
        ));
    }
    // A shell cannot tell a signal from an exit code of 128 plus its number.
    if let signal @ 1..=31 = ran.rc - 128 {
        let rc = ran.rc;
        call.warn(format!(
            "rc {rc} may mean an end by signal {signal}, for which Ansible gives -{signal}"
        ));
    }
    Ok(finished(ran, call.flag("strip_empty_ends"), shown).with_all(times(&start, &Zoned::now())))
}

/// A shell gives 126 and 127 for a program that it cannot start, and so may the program.
async fn why_not_started(
    call: &Call<'_>,
    ran: &Ran,
    program: &str,
) -> Result<Option<(i64, &'static str)>> {
    if !matches!(ran.rc, 126 | 127) {
        return Ok(None);
    }
    let found = call
        .probe(in_folder(call, call.bare_script(include_str!("startable.sh"))).args([program]))
        .await?;
    Ok([(2, "No such file or directory"), (13, "Permission denied")]
        .into_iter()
        .find(|(number, _)| found.number("error") == Some(*number)))
}

pub(super) fn finished(mut ran: Ran, strip: bool, shown: Value) -> Reply {
    for text in [&mut ran.stdout, &mut ran.stderr].into_iter().filter(|_| strip) {
        text.truncate(text.trim_end_matches(['\r', '\n']).len());
    }
    Reply::new(true).with("msg", "").with_all(reply_of(&ran).values).with("cmd", shown)
}

pub(super) fn times(start: &Zoned, end: &Zoned) -> Map {
    let text = |time: &Zoned| time.strftime("%Y-%m-%d %H:%M:%S%.6f").to_string();
    let took = Value::Duration(end.duration_since(start).as_micros().try_into().unwrap_or(0));
    map! { "start" => text(start), "end" => text(end), "delta" => took.to_string() }
}
