//! `script`: one of the controller's programs, run on the host.

use anyhow::{Context, Result, ensure};
use muster_inventory::map;

use super::command::reply_of;
use crate::arguments::{TextField, arguments, at_least_one_of, named};
use crate::catalogue::{Spec, module};
use crate::files::read_source;
use crate::program::split_words;
use crate::{Call, Reply};

pub const SCRIPT: Spec = module!("script", ScriptArgs, script).with_command();

arguments! {
    struct ScriptArgs {
        #[aliases("_raw_params")]
        cmd: Option<String>,
        chdir: Option<String>,
        creates: Option<String>,
        removes: Option<String>,
        executable: Option<String>,
        decrypt: bool = true,
    }
}

async fn script(call: &Call<'_>, args: &ScriptArgs) -> Result<Reply> {
    ensure!(call.task.job.is_none(), "This action (script) does not support async.");
    at_least_one_of!(args.cmd)?;
    if let Some(reason) = reason_to_skip(call, args).await? {
        return Ok(Reply::skipped(reason));
    }
    let folder = args.chdir.non_empty();
    ensure!(
        folder.is_none_or(|folder| folder.starts_with('/')),
        "chdir {} must be an absolute path",
        args.chdir.or_empty()
    );
    let line = args.cmd.or_empty().trim();
    let name = &split_words(line)?.into_iter().next().context("no script is named")?;
    let is_name =
        |end: &usize| split_words(&line[..*end]).is_ok_and(|words| words.first() == Some(name));
    let rest = line
        .match_indices(char::is_whitespace)
        .map(|(end, _)| end)
        .find(is_name)
        .map_or("", |end| &line[end..]);
    let path = call.vars().find_file("files", name)?;
    if call.is_check() {
        if args.creates.non_empty().or(args.removes.non_empty()).is_some() {
            return Ok(Reply::new(true));
        }
        return Ok(Reply::new(true).with_all(map! {
            "skipped" => true,
            "changed" => false,
            "msg" => "Check mode needs creates or removes.",
        }));
    }
    let content = read_source(call, &path, args.decrypt)?;
    let file = path.file_name().unwrap_or_default().to_string_lossy();
    let first_line =
        String::from_utf8_lossy(content.split(|byte| *byte == b'\n').next().unwrap_or_default());
    let default_interpreter = if content.starts_with(b"\x7fELF") { "" } else { "/bin/sh" };
    let interpreter = first_line.strip_prefix("#!").unwrap_or(default_interpreter);
    let size = content.len().to_string();
    let shell = call.task.shell()?;
    let mut script = Call::with_work_folder(call.bare_script(include_str!("script.sh")));
    if let Some(folder) = folder {
        script = script.in_folder(&call.expand(folder).await?);
    }
    let script =
        script.args([file.as_ref(), &size, args.executable.or_empty(), rest, interpreter, &shell]);
    Ok(reply_of(&call.run_as_on_terminal(script, content).await?))
}

/// Checks `creates` and `removes`. Unlike in `command`, these paths are not wildcards, and a
/// relative one does not start at `chdir`.
async fn reason_to_skip(call: &Call<'_>, args: &ScriptArgs) -> Result<Option<String>> {
    for (guard, skips_if_present, state) in
        [(named!(args.creates), true, "exists"), (named!(args.removes), false, "does not exist")]
    {
        let Some(path) = guard.text.filter(|path| !path.is_empty()) else { continue };
        let found = call.probe(call.script(r#"[ ! -e "$1" ] || field there"#).args([path])).await?;
        if found.has("there") == skips_if_present {
            return Ok(Some(format!("{path} {state}, matching {} option", guard.name)));
        }
    }
    Ok(None)
}
