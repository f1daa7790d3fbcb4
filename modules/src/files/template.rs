//! `template`.

use std::os::unix::fs::PermissionsExt;

use anyhow::{Result, bail};
use muster_inventory::{FileSyntax, bytes_of, map};

use super::copy::{place, preserving};
use super::{Content, Writing, base_name};
use crate::catalogue::{Spec, module};
use crate::{Call, Reply};

pub const TEMPLATE: Spec = module(
    "template",
    "src! dest:path! backup:bool force:bool=yes follow:bool validate directory_mode:raw newline_sequence \
     block_start_string block_end_string variable_start_string variable_end_string comment_start_string \
     comment_end_string trim_blocks:bool lstrip_blocks:bool output_encoding=utf-8 remote_src:bool decrypt:bool +files",
    |call| Box::pin(template(call)),
);

async fn template(call: &Call<'_>) -> Result<Reply> {
    let path = call.vars().find_file("templates", call.word("src"))?;
    let mut syntax = FileSyntax::default();
    for (name, value) in &call.0 {
        syntax.set(&name.to_string(), value)?;
    }
    let text = call.vars().render_file(
        &path,
        &syntax,
        map! { "template_destpath" => call.word("dest") },
    )?;
    let content = Content::Bytes(encode(&text, call.word("output_encoding"))?);
    let writing = preserving(call, &Writing::of(call)?, path.metadata()?.permissions().mode());
    let mut reply =
        place(call, &writing, call.word("dest"), Some(base_name(call.word("src"))), &content)
            .await?;
    reply.diffs.iter_mut().for_each(|diff| diff.after_name = Some(path.display().to_string()));
    Ok(reply.with("src", path.display().to_string()))
}

pub(super) fn encode(text: &str, encoding: &str) -> Result<Vec<u8>> {
    let narrow = |last: char| match text.chars().find(|c| *c > last) {
        Some(c) => bail!("{encoding} has no {c}"),
        None => Ok(text.chars().map(|c| c as u8).collect()),
    };
    let little = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    match encoding.to_lowercase().replace(['-', '_'], "").as_str() {
        "utf8" | "" => Ok(bytes_of(text)),
        "utf8sig" => Ok(bytes_of(&format!("\u{feff}{text}"))),
        "ascii" | "usascii" => narrow('\x7f'),
        "latin1" | "iso88591" => narrow('\u{ff}'),
        "utf16" => Ok(little(&format!("\u{feff}{text}"))),
        "utf16le" => Ok(little(text)),
        "utf16be" => Ok(text.encode_utf16().flat_map(u16::to_be_bytes).collect()),
        _ => {
            bail!("the encoding {encoding} is not supported; UTF-8, UTF-16, ASCII and Latin-1 are")
        }
    }
}
