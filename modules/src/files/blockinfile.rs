//! `blockinfile`.

use anyhow::Result;
use muster_inventory::regex::{self, Flags};

use super::view::View;
use super::{AttributeArgs, FileWriter};
use crate::arguments::{HostPath, Presence, TextField, arguments, at_most_one_of, named};
use crate::catalogue::{Spec, module};
use crate::{Call, Reply};

pub const BLOCKINFILE: Spec = module!("blockinfile", BlockinfileArgs, blockinfile);

arguments! {
    struct BlockinfileArgs {
        #[aliases("dest", "destfile", "name")]
        path: HostPath,
        state: Presence = Presence::Present,
        marker: Option<String>,
        #[aliases("content")]
        block: Option<String>,
        insertafter: Option<String>,
        insertbefore: Option<String>,
        create: bool,
        backup: bool,
        validate: Option<String>,
        #[since(V2_20)]
        encoding: String = "utf-8",
        marker_begin: String = "BEGIN",
        marker_end: String = "END",
        append_newline: bool,
        prepend_newline: bool,
        file_attributes: AttributeArgs,
    }
}

async fn blockinfile(call: &Call<'_>, args: &BlockinfileArgs) -> Result<Reply> {
    at_most_one_of!(args.insertbefore, args.insertafter)?;
    let text = call.open(&args.path).await?;
    if !args.create {
        text.must_exist("Path")?;
    }
    if text.content.is_none() && !args.state.is_present() {
        return Ok(Reply::new(false).with("msg", format!("File {} not present", text.info.path)));
    }
    let view = View::of_lines(call, &args.encoding)?;
    let old = view.read(&text)?;
    let placeholder = regex::compile(r"\{mark\}", Flags::default())?;
    let marker = |mark: &str| {
        let template = args.marker.as_deref().unwrap_or("# {mark} ANSIBLE MANAGED BLOCK");
        let (line, _) = regex::substitute(&placeholder, template, mark, usize::MAX)?;
        anyhow::Ok(view.text(&line) + "\n")
    };
    let begin = marker(&args.marker_begin)?;
    let end = marker(&args.marker_end)?;
    let mut lines = view.split_lines(&old);
    let position_of = |marker: &String| lines.iter().rposition(|line| line == marker);
    let mut at = match (position_of(&begin), position_of(&end)) {
        (Some(first), Some(last)) => {
            lines.drain(first.min(last)..=first.max(last));
            first.min(last)
        }
        _ => insert_position(args, &view, &old, &lines)?,
    };
    let block = args.block.non_empty().filter(|_| args.state.is_present());
    if let Some(before) = lines.iter_mut().take(at).last() {
        *before = with_line_end(before);
    }
    let is_non_blank = |line: Option<&String>| line.is_some_and(|line| line != "\n");
    if args.state.is_present()
        && args.prepend_newline
        && is_non_blank(at.checked_sub(1).and_then(|before| lines.get(before)))
    {
        lines.insert(at, "\n".into());
        at += 1;
    }
    if args.state.is_present() && args.append_newline && is_non_blank(lines.get(at)) {
        lines.insert(at, "\n".into());
    }
    let marked = |block| format!("{begin}{}{end}", with_line_end(&view.text(block)));
    lines.splice(at..at, block.map(marked));
    let message = match (&text.content, block) {
        (None, _) => "File created",
        (_, None) => "Block removed",
        _ => "Block inserted",
    };
    let writer =
        FileWriter::from_args(&args.file_attributes, args.backup, args.validate.as_deref())?;
    let new = view.content(&text, &old, &lines.concat())?;
    text.finish_lines(call, &new, writer, message).await
}

fn with_line_end(text: &str) -> String {
    if text.ends_with('\n') { text.into() } else { format!("{text}\n") }
}

fn insert_position(
    args: &BlockinfileArgs,
    view: &View<'_>,
    text: &str,
    lines: &[String],
) -> Result<usize> {
    let (pattern, is_after) = match (args.insertafter.as_deref(), args.insertbefore.as_deref()) {
        (_, Some("BOF")) => return Ok(0),
        (None | Some("EOF"), None) => return Ok(lines.len()),
        (Some(_), _) => (named!(args.insertafter), true),
        _ => (named!(args.insertbefore), false),
    };
    let Some(anchor) = view.regex(pattern)? else { return Ok(lines.len()) };
    // A pattern that asks for `(?m)` is matched against the whole text, and may span lines.
    let inline_flags = pattern
        .text
        .unwrap_or_default()
        .strip_prefix("(?")
        .map(|rest| rest.chars().take_while(char::is_ascii_lowercase).collect::<String>());
    let line = match inline_flags.is_some_and(|flags| flags.contains('m')) {
        true => anchor.find(text)?.map(|found| {
            let offset = if is_after { found.end() } else { found.start() };
            text.as_bytes().iter().take(offset).filter(|byte| **byte == b'\n').count()
        }),
        false => {
            let matches = lines.iter().map(|line| anchor.is_match(line.as_str()));
            matches.collect::<Result<Vec<_>, _>>()?.iter().rposition(|is_match| *is_match)
        }
    };
    Ok(line.map_or(lines.len(), |line| line + usize::from(is_after)).min(lines.len()))
}
