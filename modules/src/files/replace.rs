//! `replace`.

use anyhow::{Context, Result};
use muster_inventory::regex::{self, Flags};
use muster_inventory::{bytes_of, text_from};

use super::encoding::Encoding;
use super::registered_diff;
use crate::catalogue::{Spec, module};
use crate::{Call, Reply};

pub const REPLACE: Spec = module(
    "replace",
    "path|dest|destfile|name:path! regexp! replace after before backup:bool validate \
     encoding=utf-8 +files",
    |call| Box::pin(replace(call)),
);

async fn replace(call: &Call<'_>) -> Result<Reply> {
    let encoding = Encoding::named(call.text_or_empty("encoding"))?;
    let text = call.open(call.text_or_empty("path")).await?;
    text.must_exist("Path")?;
    let decoded = encoding.decode(&bytes_of(text.or_empty()))?;
    let whole = decoded.as_str();
    let mut part = 0..whole.len();
    if call.non_empty("after").or(call.non_empty("before")).is_some() {
        let lazy =
            if call.non_empty("after").and(call.non_empty("before")).is_some() { "?" } else { "" };
        let section = format!(
            "{}(?P<subsection>.*{lazy}){}",
            call.text_or_empty("after"),
            call.text_or_empty("before")
        );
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
    let pattern =
        regex::compile(call.text_or_empty("regexp"), Flags { multiline: true, ..Flags::default() })
            .context("regexp")?;
    let (replaced, count) = regex::substitute(
        &pattern,
        whole.get(part.clone()).unwrap_or_default(),
        call.text_or_empty("replace"),
        usize::MAX,
    )?;
    let mut new = whole.to_owned();
    new.replace_range(part, &replaced);
    let is_changed = new != whole;
    let encoded =
        if is_changed { text_from(&encoding.encode(&new)?) } else { text.or_empty().into() };
    let saved = text.save_edit(call, &encoded).await?;
    let mut reply =
        text.describe(saved, &encoded, &format!("{count} replacements made")).with("rc", 0);
    if is_changed && call.task.diff {
        reply.set("diff", registered_diff::for_edit(call, &text.info.path, whole, &new));
    }
    Ok(reply)
}
