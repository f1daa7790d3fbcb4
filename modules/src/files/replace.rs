//! `replace`.

use anyhow::{Context, Result, ensure};
use muster_inventory::regex::{self, Flags};

use crate::catalogue::{Spec, module};
use crate::{Call, Reply};

pub const REPLACE: Spec = module(
    "replace",
    "path|dest|destfile|name:path! regexp! replace after before backup:bool validate encoding=utf-8 +files",
    |call| Box::pin(replace(call)),
);

async fn replace(call: &Call<'_>) -> Result<Reply> {
    // Other bytes survive an edit, so any encoding will do that has ASCII and is given only ASCII.
    let encoding = call.word("encoding").to_lowercase().replace(['-', '_'], "");
    let is_ascii =
        ["regexp", "replace", "after", "before"].iter().all(|name| call.word(name).is_ascii());
    ensure!(
        encoding == "utf8" || is_ascii && !encoding.starts_with("utf"),
        "the encoding {} is not supported here",
        call.word("encoding")
    );
    let text = call.open(call.word("path")).await?;
    text.must_exist("Path")?;
    let whole = text.or_empty();
    let mut part = 0..whole.len();
    if call.filled("after").or(call.filled("before")).is_some() {
        let lazy = if call.filled("after").and(call.filled("before")).is_some() { "?" } else { "" };
        let section =
            format!("{}(?P<subsection>.*{lazy}){}", call.word("after"), call.word("before"));
        match regex::compile(&format!("(?s){section}"), Flags::default())?
            .captures(whole)?
            .and_then(|found| found.name("subsection"))
        {
            Some(found) => part = found.range(),
            None => return Ok(Reply::new(false)
                .with(
                    "msg",
                    format!(
                        "Pattern for before/after params did not match the given file: {section}"
                    ),
                )
                .with("rc", 0)),
        }
    }
    let pattern =
        regex::compile(call.word("regexp"), Flags { multiline: true, ..Flags::default() })
            .context("regexp")?;
    let (replaced, count) = regex::substitute(
        &pattern,
        whole.get(part.clone()).unwrap_or_default(),
        call.word("replace"),
        usize::MAX,
    )?;
    let mut new = whole.to_owned();
    new.replace_range(part, &replaced);
    Ok(text.finish(call, &new, &format!("{count} replacements made")).await?.with("rc", 0))
}
