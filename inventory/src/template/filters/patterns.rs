//! Filters and tests with regular expressions.

use anyhow::{Context, Result, bail, ensure};
use fancy_regex::{Captures, Regex};

use crate::limits::ensure_fits;
use crate::regex::{self, Flags};
use crate::template::call::{Builtin, Call, builtin, collect_limited};
use crate::template::text_of;
use crate::value::Value;

pub(super) const FILTERS: &[Builtin] = &[
    builtin(
        "regex_replace",
        "pattern replacement ignorecase multiline count mandatory_count",
        replace,
    ),
    builtin("regex_search", "regex * ignorecase multiline", search),
    builtin("regex_findall", "regex multiline ignorecase", find_all),
    builtin("regex_escape", "", escape),
];

fn compile(call: &Call<'_>, pattern: &str) -> Result<Regex> {
    regex::compile(
        pattern,
        Flags { ignore_case: call.flag("ignorecase"), multiline: call.flag("multiline") },
    )
}

pub(in crate::template) fn test(call: &Call<'_>, kind: &str) -> Result<Value> {
    let (pattern, text) = (call.string_or("pattern", "")?, call.text()?);
    Ok(match kind {
        "search" => compile(call, &pattern)?.is_match(&text)?,
        "match" => regex::matches_start(&compile(call, &pattern)?, &text)?,
        "fullmatch" => compile(call, &format!(r"\A(?:{pattern})\Z"))?.is_match(&text)?,
        _ => bail!("match_type must be search, match or fullmatch"),
    }
    .into())
}

/// The number of the group that `\1` or `\g<name>` names, given the text after the backslash, and what follows.
fn reference<'t>(regex: &Regex, text: &'t str) -> Result<Option<(usize, &'t str)>> {
    let digits = text.bytes().take(2).take_while(u8::is_ascii_digit).count();
    let (name, rest) = match text.strip_prefix("g<") {
        Some(named) => named.split_once('>').context("a \\g< is never closed")?,
        None if digits == 0 || text.starts_with('0') => return Ok(None),
        None => text.split_at(digits),
    };
    let group =
        name.parse().ok().or_else(|| regex.capture_names().position(|group| group == Some(name)));
    Ok(Some((
        group
            .filter(|&group| group < regex.captures_len())
            .context("a reference names no group of the pattern")?,
        rest,
    )))
}

fn group<'t>(found: &Captures<'t, str>, number: usize) -> Option<&'t str> {
    found.get(number).map(|group| group.as_str())
}

fn expand(
    regex: &Regex,
    mut replacement: &str,
    found: &Captures<'_, str>,
    out: &mut String,
) -> Result<()> {
    while let Some((before, after)) = replacement.split_once('\\') {
        let (text, rest) = match (reference(regex, after)?, after.split_at_checked(1)) {
            (Some((number, rest)), _) => (group(found, number).unwrap_or_default(), rest),
            (None, Some(("n", rest))) => ("\n", rest),
            (None, Some(("r", rest))) => ("\r", rest),
            (None, Some(("t", rest))) => ("\t", rest),
            (None, Some(("\\", rest))) => ("\\", rest),
            (None, _) => {
                ensure!(
                    !after.starts_with(|c: char| c.is_ascii_alphanumeric()),
                    "the replacement has an unknown escape"
                );
                ("\\", after)
            }
        };
        out.extend([before, text]);
        ensure_fits(out.len(), 1)?;
        replacement = rest;
    }
    out.push_str(replacement);
    ensure_fits(out.len(), 1)
}

/// Python's matches, which unlike Rust's include an empty one right after another.
fn matches<'t>(regex: &Regex, text: &'t str) -> impl Iterator<Item = Result<Captures<'t, str>>> {
    let mut from = Some(0);
    std::iter::from_fn(move || {
        let found = regex.captures_from_pos(text, from.take()?).transpose()?;
        if let Some(whole) = found.as_ref().ok().and_then(|found| found.get(0)) {
            let next_char = text.get(whole.end()..).and_then(|rest| rest.chars().next());
            from = if whole.range().is_empty() {
                next_char.map(|c| whole.end() + c.len_utf8())
            } else {
                Some(whole.end())
            };
        }
        Some(found.map_err(Into::into))
    })
}

fn replace(call: &Call<'_>) -> Result<Value> {
    let (text, replacement) = (call.text()?, call.string_or("replacement", "")?);
    let regex = compile(call, &call.string_or("pattern", "")?)?;
    let most = call.size("count")?.filter(|&count| count > 0).unwrap_or(usize::MAX);
    let (mut out, mut copied, mut replaced) = (String::new(), 0, 0);
    for found in matches(&regex, &text).take(most) {
        let found = found?;
        let whole = found.get(0).map_or(copied..copied, |whole| whole.range());
        out.push_str(text.get(copied..whole.start).unwrap_or_default());
        expand(&regex, &replacement, &found, &mut out)?;
        (copied, replaced) = (whole.end, replaced + 1);
    }
    let wanted = call.size("mandatory_count")?.unwrap_or(0);
    ensure!(
        wanted == 0 || wanted == replaced,
        "the pattern matches {replaced} times, not {wanted}"
    );
    Ok((out + text.get(copied..).unwrap_or_default()).into())
}

fn search(call: &Call<'_>) -> Result<Value> {
    let (regex, text) = (compile(call, &call.string("regex")?)?, call.text()?);
    let Some(found) = regex.captures(text.as_str())? else { return Ok(Value::Null) };
    let value = |number| group(&found, number).map_or(Value::Null, Value::from);
    if call.rest.positional.is_empty() {
        return Ok(value(0));
    }
    collect_limited(call.rest.positional.iter().map(|wanted| {
        let wanted = text_of(wanted)?;
        let number = wanted.strip_prefix('\\').map_or(Ok(None), |rest| reference(&regex, rest))?;
        Ok(value(number.context("expected a reference such as \\1 or \\g<name>")?.0))
    }))
}

fn find_all(call: &Call<'_>) -> Result<Value> {
    let (regex, text) = (compile(call, &call.string("regex")?)?, call.text()?);
    collect_limited(matches(&regex, &text).map(|found| {
        let found = found?;
        let value = |number| Value::from(group(&found, number).unwrap_or_default());
        Ok(match regex.captures_len() {
            0 | 1 => value(0),
            2 => value(1),
            groups => Value::tuple((1..groups).map(value)),
        })
    }))
}

fn escape(call: &Call<'_>) -> Result<Value> {
    let text = call.text()?;
    let escaped = text.chars().flat_map(|c| {
        "()[]{}?*+-|^$\\.&~# \t\n\r\x0b\x0c".contains(c).then_some('\\').into_iter().chain([c])
    });
    Ok(escaped.collect::<String>().into())
}
