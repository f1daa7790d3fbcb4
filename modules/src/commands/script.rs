//! `script`: one of the controller's programs, run on the host.

use anyhow::{Context, Result, ensure};
use muster_inventory::map;

use super::command::reply_of;
use crate::catalogue::{Spec, module};
use crate::files::read_source;
use crate::program::split_words;
use crate::{Call, Reply};

pub const SCRIPT: Spec = module(
    "script",
    "cmd|_raw_params! chdir creates removes executable decrypt:bool=yes",
    |call| Box::pin(script(call)),
)
.with_command();

async fn script(call: &Call<'_>) -> Result<Reply> {
    if let Some(reason) = reason_to_skip(call).await? {
        return Ok(Reply::skipped(reason));
    }
    let folder = call.non_empty("chdir");
    ensure!(
        folder.is_none_or(|folder| folder.starts_with('/')),
        "chdir {} must be an absolute path",
        call.text_or_empty("chdir")
    );
    let line = call.text_or_empty("cmd").trim();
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
        if call.non_empty("creates").or(call.non_empty("removes")).is_some() {
            return Ok(Reply::new(true));
        }
        return Ok(Reply::new(true).with_all(map! {
            "skipped" => true,
            "changed" => false,
            "msg" => "Check mode needs creates or removes.",
        }));
    }
    let content = read_source(call, &path)?;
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
    let script = script.args([
        file.as_ref(),
        &size,
        call.text_or_empty("executable"),
        rest,
        interpreter,
        &shell,
    ]);
    Ok(reply_of(&call.run_as_on_terminal(script, content).await?))
}

/// Checks `creates` and `removes`. Unlike in `command`, these paths are not wildcards, and a
/// relative one does not start at `chdir`.
async fn reason_to_skip(call: &Call<'_>) -> Result<Option<String>> {
    for (name, skips_if_present, state) in
        [("creates", true, "exists"), ("removes", false, "does not exist")]
    {
        let Some(path) = call.non_empty(name) else { continue };
        let found = call.probe(call.script(r#"[ ! -e "$1" ] || field there"#).args([path])).await?;
        if found.has("there") == skips_if_present {
            return Ok(Some(format!("{path} {state}, matching {name} option")));
        }
    }
    Ok(None)
}
