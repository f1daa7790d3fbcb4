//! Filters and tests with regular expressions.

use anyhow::{Context, Result, bail, ensure};
use muster_values::Value;
use muster_values::regex::{self, Flags, Regex, group, matches, reference};

use crate::call::{Builtin, Call, builtin, collect_limited};
use crate::evaluate::text_of;
use crate::phrase::phrase;

pub(crate) const FILTERS: &[Builtin] = &[
    builtin(
        "regex_replace",
        "pattern replacement ignorecase multiline count mandatory_count",
        replace,
    ),
    builtin("regex_search", "regex * ignorecase multiline", search),
    builtin("regex_findall", "regex multiline ignorecase", find_all),
    builtin("regex_escape", "re_type", escape),
];

fn compile(call: &Call<'_>, pattern: &str) -> Result<Regex> {
    regex::compile(
        pattern,
        Flags { ignore_case: call.flag("ignorecase"), multiline: call.flag("multiline") },
    )
}

pub(crate) fn test(call: &Call<'_>, kind: &str) -> Result<Value> {
    let pattern = call.string_or("pattern", "")?;
    let text = call.text()?;
    Ok(match kind {
        "search" => compile(call, &pattern)?.is_match(&text)?,
        "match" => regex::matches_start(&compile(call, &pattern)?, &text)?,
        "fullmatch" => compile(call, &format!(r"\A(?:{pattern})\Z"))?.is_match(&text)?,
        _ => bail!("match_type must be search, match or fullmatch"),
    }
    .into())
}

fn replace(call: &Call<'_>) -> Result<Value> {
    let text = call.text()?;
    let replacement = call.string_or("replacement", "")?;
    let regex = compile(call, &call.string_or("pattern", "")?)?;
    let max_count = call.size("count")?.filter(|&count| count > 0).unwrap_or(usize::MAX);
    let (out, replaced) = regex::substitute(&regex, &text, &replacement, max_count)?;
    let wanted = call.size("mandatory_count")?.unwrap_or(0);
    ensure!(
        wanted == 0 || wanted == replaced,
        "the pattern should match {wanted} times, but matches {replaced} times"
    );
    Ok(out.into())
}

fn search(call: &Call<'_>) -> Result<Value> {
    let regex = compile(call, &call.string("regex")?)?;
    let text = call.text()?;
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
    let regex = compile(call, &call.string("regex")?)?;
    let text = call.text()?;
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
    let special = match call.string_or("re_type", "python")?.as_str() {
        "python" => "()[]{}?*+-|^$\\.&~# \t\n\r\x0b\x0c",
        "posix_basic" => "[].^$*\\",
        "posix_extended" if call.release().escapes_extended_patterns() => "^$.*+?[]|(){}\\",
        "posix_extended" => return Err(phrase!("Regex type (posix_extended) not yet implemented")),
        other => return Err(phrase!("Invalid regex type ({other})")),
    };
    let escaped =
        text.chars().flat_map(|c| special.contains(c).then_some('\\').into_iter().chain([c]));
    Ok(escaped.collect::<String>().into())
}
