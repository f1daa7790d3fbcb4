//! `script`: one of the controller's programs, run on the host.

use anyhow::{Context, Result};
use muster_inventory::{Map, map};

use super::command::{in_folder, obstacle, reply_of};
use crate::catalogue::{Spec, module};
use crate::files::read_source;
use crate::program::split_words;
use crate::{Call, Reply};

pub const SCRIPT: Spec = module(
    "script",
    "cmd|_raw_params! chdir creates:path removes:path executable decrypt:bool=yes",
    |call| Box::pin(script(call)),
)
.with_command();

async fn script(call: &Call<'_>) -> Result<Reply> {
    if let Some((path, why)) = obstacle(call).await? {
        return Ok(Reply::skipped(format!("{path} {why}, so the script is not run")));
    }
    let line = call.word("cmd").trim();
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
        let unknown = || map! { "skipped" => true, "changed" => false, "msg" => "Check mode needs creates or removes." };
        return Ok(Reply::new(true).with_all(if call.has("creates") || call.has("removes") {
            Map::new()
        } else {
            unknown()
        }));
    }
    let content = read_source(call, &path)?;
    let file = path.file_name().unwrap_or_default().to_string_lossy();
    let first_line =
        String::from_utf8_lossy(content.split(|byte| *byte == b'\n').next().unwrap_or_default());
    let named = first_line.strip_prefix("#!").unwrap_or(if content.starts_with(b"\x7fELF") {
        ""
    } else {
        "/bin/sh"
    });
    let fixed = [file.as_ref(), &content.len().to_string(), call.word("executable"), rest, named]
        .map(String::from);
    let script =
        in_folder(call, Call::with_work_folder(call.bare_script(include_str!("script.sh"))))
            .args(fixed);
    Ok(reply_of(&call.launch(script, content).await?))
}
