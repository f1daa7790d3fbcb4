//! `blockinfile`.

use anyhow::Result;
use muster_inventory::regex::{self, Flags};

use super::bytewise;
use crate::catalogue::{Spec, module};
use crate::{Call, Reply};

pub const BLOCKINFILE: Spec = module(
    "blockinfile",
    "path|dest|destfile|name:path! state:absent,present=present marker block|content insertafter \
     insertbefore create:bool backup:bool validate marker_begin=BEGIN marker_end=END \
     append_newline:bool prepend_newline:bool +files",
    |call| Box::pin(blockinfile(call)),
);

async fn blockinfile(call: &Call<'_>) -> Result<Reply> {
    call.at_most_one_of(&["insertbefore", "insertafter"])?;
    let text = call.open(call.text_or_empty("path")).await?;
    if !call.flag("create") {
        text.must_exist("Path")?;
    }
    if text.content.is_none() && !call.wants_present() {
        return Ok(Reply::new(false).with("msg", format!("File {} not present", text.info.path)));
    }
    let placeholder = regex::compile(r"\{mark\}", Flags::default())?;
    let marker = |name| {
        let template = call.text("marker").unwrap_or("# {mark} ANSIBLE MANAGED BLOCK");
        let (line, _) =
            regex::substitute(&placeholder, template, call.text_or_empty(name), usize::MAX)?;
        anyhow::Ok(line + "\n")
    };
    let begin = marker("marker_begin")?;
    let end = marker("marker_end")?;
    let mut lines = lines_of(text.or_empty());
    let position_of = |marker: &String| lines.iter().rposition(|line| line == marker);
    let mut at = match (position_of(&begin), position_of(&end)) {
        (Some(first), Some(last)) => {
            lines.drain(first.min(last)..=first.max(last));
            first.min(last)
        }
        _ => insert_position(call, text.or_empty(), &lines)?,
    };
    let block = call.non_empty("block").filter(|_| call.wants_present());
    if let Some(before) = lines.iter_mut().take(at).last() {
        *before = with_line_end(before);
    }
    let is_non_blank = |line: Option<&String>| line.is_some_and(|line| line != "\n");
    if call.wants_present()
        && call.flag("prepend_newline")
        && is_non_blank(at.checked_sub(1).and_then(|before| lines.get(before)))
    {
        lines.insert(at, "\n".into());
        at += 1;
    }
    if call.wants_present() && call.flag("append_newline") && is_non_blank(lines.get(at)) {
        lines.insert(at, "\n".into());
    }
    lines.splice(at..at, block.map(|block| format!("{begin}{}{end}", with_line_end(block))));
    let message = match (&text.content, block) {
        (None, _) => "File created",
        (_, None) => "Block removed",
        _ => "Block inserted",
    };
    text.finish_lines(call, &lines.concat(), message).await
}

/// Splits `text` into lines that keep their line ends. A lone carriage return also ends a line.
fn lines_of(text: &str) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for piece in text.split_inclusive(['\r', '\n']) {
        match lines.last_mut() {
            Some(last) if piece == "\n" && last.ends_with('\r') => last.push('\n'),
            _ => lines.push(piece.into()),
        }
    }
    lines
}

fn with_line_end(text: &str) -> String {
    if text.ends_with('\n') { text.into() } else { format!("{text}\n") }
}

fn insert_position(call: &Call<'_>, text: &str, lines: &[String]) -> Result<usize> {
    let (name, is_after) = match (call.text("insertafter"), call.text("insertbefore")) {
        (_, Some("BOF")) => return Ok(0),
        (None | Some("EOF"), None) => return Ok(lines.len()),
        (Some(_), _) => ("insertafter", true),
        _ => ("insertbefore", false),
    };
    let Some(anchor) = bytewise::regex(call, name)? else { return Ok(lines.len()) };
    let text = &bytewise::split(text);
    // A pattern that asks for `(?m)` is matched against the whole text, and may span lines.
    let inline_flags = call
        .text_or_empty(name)
        .strip_prefix("(?")
        .map(|rest| rest.chars().take_while(char::is_ascii_lowercase).collect::<String>());
    let line = match inline_flags.is_some_and(|flags| flags.contains('m')) {
        true => anchor.find(text.as_str())?.map(|found| {
            let offset = if is_after { found.end() } else { found.start() };
            text.as_bytes().iter().take(offset).filter(|byte| **byte == b'\n').count()
        }),
        false => {
            let matches = lines.iter().map(|line| anchor.is_match(bytewise::split(line).as_str()));
            matches.collect::<Result<Vec<_>, _>>()?.iter().rposition(|is_match| *is_match)
        }
    };
    Ok(line.map_or(lines.len(), |line| line + usize::from(is_after)).min(lines.len()))
}
