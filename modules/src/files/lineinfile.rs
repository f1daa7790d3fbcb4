//! `lineinfile`.

use anyhow::{Context, Result, ensure};
use muster_inventory::regex::{self, Regex};

use super::text::ended;
use crate::catalogue::{Spec, module};
use crate::{Call, Reply};

pub const LINEINFILE: Spec = module(
    "lineinfile",
    "path|dest|destfile|name:path! state:absent,present=present regexp|regex search_string line|value insertafter \
     insertbefore backrefs:bool create:bool backup:bool firstmatch:bool validate +files",
    |call| Box::pin(lineinfile(call)),
);

async fn lineinfile(call: &Call<'_>) -> Result<Reply> {
    call.at_most_one_of(&["insertbefore", "insertafter"])?;
    call.at_most_one_of(&["regexp", "search_string"])?;
    ensure!(
        !call.flag("backrefs") || !call.has("search_string"),
        "parameters are mutually exclusive: backrefs|search_string"
    );
    if [call.text("regexp"), call.text("search_string")].contains(&Some("")) {
        call.warn("an empty regexp or search_string matches every line");
    }
    let (pattern, text) = (call.regex("regexp")?, call.open(call.word("path")).await?);
    let mut lines = text.lines();
    if !call.is_wanted() {
        ensure!(
            ["line", "search_string", "regexp"].iter().any(|name| call.has(name)),
            "one of line, search_string, or regexp is required with state=absent"
        );
        if text.content.is_none() {
            return Ok(Reply::new(false).with("msg", "file not present"));
        }
        let mut kept = String::new();
        let mut found = 0;
        for line in &lines {
            match sought(call, pattern.as_ref(), line)?.unwrap_or_else(|| is_line(call, line)) {
                true => found += 1,
                false => kept += line,
            }
        }
        return Ok(with_backup(
            text.finish(call, &kept, &format!("{found} line(s) removed")).await?,
        )
        .with("found", found));
    }
    ensure!(pattern.is_some() || !call.flag("backrefs"), "regexp is required with backrefs=true");
    ensure!(call.has("line"), "line is required with state=present");
    if !call.flag("create") {
        text.must_exist("Destination")?;
    }
    let message = put_line(call, pattern.as_ref(), &mut lines)?;
    if text.content.is_none() && lines.is_empty() {
        return Ok(with_backup(Reply::new(false).with("msg", "")));
    }
    Ok(with_backup(text.finish(call, &lines.concat(), message).await?))
}

/// This module alone calls it `backup`.
fn with_backup(mut reply: Reply) -> Reply {
    let name = reply.values.shift_remove("backup_file");
    reply.with("backup", name.unwrap_or_else(|| "".into()))
}

/// `None` if the task seeks nothing but the line itself.
fn sought(call: &Call<'_>, pattern: Option<&Regex>, line: &str) -> Result<Option<bool>> {
    Ok(pattern
        .map(|pattern| pattern.is_match(line))
        .transpose()?
        .or(call.text("search_string").map(|text| line.contains(text))))
}

fn is_line(call: &Call<'_>, line: &str) -> bool {
    line.trim_end_matches(['\r', '\n']) == call.word("line")
}

/// The last of the lines that fit, or with `firstmatch` the first.
fn position(
    call: &Call<'_>,
    lines: &[String],
    fits: impl Fn(&str) -> Result<bool>,
) -> Result<Option<usize>> {
    let mut found = None;
    for (index, line) in lines.iter().enumerate() {
        if (found.is_none() || !call.flag("firstmatch")) && fits(line)? {
            found = Some(index);
        }
    }
    Ok(found)
}

fn put_line(
    call: &Call<'_>,
    pattern: Option<&Regex>,
    lines: &mut Vec<String>,
) -> Result<&'static str> {
    let matched = position(call, lines, |line| Ok(sought(call, pattern, line)? == Some(true)))?;
    let anchor = match (call.text("insertafter"), call.text("insertbefore")) {
        (Some("BOF" | "EOF"), _) | (_, Some("BOF")) => None,
        (after, _) => call.regex(if after.is_some() { "insertafter" } else { "insertbefore" })?,
    };
    let anchor = position(call, lines, |line| {
        Ok(anchor.as_ref().map(|anchor| anchor.is_match(line)).transpose()? == Some(true))
    })?;
    // With `firstmatch`, Ansible stops looking for the line itself at the anchor.
    let searched =
        anchor.filter(|_| call.flag("firstmatch")).map_or(lines.len(), |anchor| anchor + 2);
    let existing =
        matched.or_else(|| lines.iter().take(searched).rposition(|line| is_line(call, line)));
    let mut new = call.word("line").to_owned();
    if let Some(old) = existing.and_then(|index| lines.get_mut(index)) {
        if let Some(pattern) = pattern.filter(|_| call.flag("backrefs") && matched.is_some()) {
            let found = pattern.captures(old.as_str())?.context("the line no longer matches")?;
            new.clear();
            regex::expand(pattern, call.word("line"), &found, &mut new)?;
        }
        *old = if new.ends_with('\n') { new } else { new + "\n" };
        return Ok("line replaced");
    }
    if call.flag("backrefs") {
        return Ok("");
    }
    let at = match anchor {
        _ if [call.text("insertafter"), call.text("insertbefore")].contains(&Some("BOF")) => 0,
        Some(anchor) => anchor + usize::from(call.has("insertafter")),
        None => lines.len(),
    };
    lines.iter_mut().take(at).last().into_iter().for_each(|before| *before = ended(before));
    lines.insert(at, new + "\n");
    Ok("line added")
}
