//! `replace`.

use anyhow::{Context, Result};
use muster_inventory::regex::{self, Flags, Regex};

use super::view::View;
use super::{AttributeArgs, FileWriter, registered_diff};
use crate::arguments::{HostPath, TextField, arguments};
use crate::catalogue::{Spec, module};
use crate::{Call, Reply};

pub const REPLACE: Spec = module!("replace", ReplaceArgs, replace);

arguments! {
    struct ReplaceArgs {
        #[aliases("dest", "destfile", "name")]
        path: HostPath,
        regexp: String,
        replace: Option<String>,
        after: Option<String>,
        before: Option<String>,
        backup: bool,
        validate: Option<String>,
        encoding: String = "utf-8",
        file_attributes: AttributeArgs,
    }
}

async fn replace(call: &Call<'_>, args: &ReplaceArgs) -> Result<Reply> {
    let view = View::of_whole(call, &args.encoding)?;
    let text = call.open(&args.path).await?;
    text.must_exist("Path")?;
    let decoded = view.read_with_plain_line_ends(&text)?;
    let whole = decoded.as_str();
    let mut part = 0..whole.len();
    if args.after.non_empty().or(args.before.non_empty()).is_some() {
        let lazy =
            if args.after.non_empty().and(args.before.non_empty()).is_some() { "?" } else { "" };
        let section =
            format!("{}(?P<subsection>.*{lazy}){}", args.after.or_empty(), args.before.or_empty());
        let section_pattern = regex::compile(&format!("(?s){section}"), Flags::default())?;
        let Some(found) =
            section_pattern.captures(whole)?.and_then(|found| found.name("subsection"))
        else {
            let message =
                format!("Pattern for before/after params did not match the given file: {section}");
            return Ok(Reply::new(false).with("msg", message).with("rc", 0));
        };
        part = found.range();
    }
    let pattern = regex::compile(&args.regexp, Flags { multiline: true, ..Flags::default() })
        .context("regexp")?;
    let section = whole.get(part.clone()).unwrap_or_default();
    let (replaced, count) = substitute(&pattern, section, args.replace.or_empty())
        .context("Unable to process replace due to error")?;
    let mut new = whole.to_owned();
    new.replace_range(part, &replaced);
    let is_changed = new != whole;
    let encoded = view.content(&text, whole, &new)?;
    let writer =
        FileWriter::from_args(&args.file_attributes, args.backup, args.validate.as_deref())?;
    let saved = text.save_edit(call, &encoded, writer).await?;
    let mut reply =
        text.describe(saved, &encoded, &format!("{count} replacements made")).with("rc", 0);
    if is_changed && call.task.diff {
        reply.set("diff", registered_diff::for_edit(call, &text.info.path, whole, &new));
    }
    Ok(reply)
}

/// Replaces every match. As in Python, a bad `replacement` is an error even if nothing matches.
fn substitute(pattern: &Regex, text: &str, replacement: &str) -> Result<(String, usize)> {
    if let Some(no_groups) = regex::compile("", Flags::default())?.captures("")? {
        regex::expand(pattern, replacement, &no_groups, &mut String::new())?;
    }
    regex::substitute(pattern, text, replacement, usize::MAX)
}
