//! `ini_file`.

use std::ops::Range;

use anyhow::{Result, ensure};

use super::text::ended;
use crate::catalogue::{Spec, module};
use crate::{Call, Reply};

pub const INI_FILE: Spec = module(
    "ini_file",
    "path|dest:path! section option value values:list backup:bool state:absent,present=present exclusive:bool=yes \
     no_extra_spaces:bool ignore_spaces:bool allow_no_value:bool modify_inactive_option:bool=yes create:bool=yes follow:bool \
     section_has_values:list +files",
    |call| Box::pin(ini_file(call)),
)
.of("community.general");

/// A line that sets an option, or would if it were not a comment.
struct Setting<'a> {
    is_active: bool,
    /// `None` if there is no `=`.
    value: Option<&'a str>,
}

fn setting<'a>(line: &'a str, option: &str) -> Option<Setting<'a>> {
    let line = line.trim_start_matches([' ', '\t']).trim_end_matches('\n');
    let uncommented = line.strip_prefix(['#', ';']);
    let rest = uncommented
        .unwrap_or(line)
        .trim_start_matches([' ', '\t'])
        .strip_prefix(option)?
        .trim_start_matches([' ', '\t']);
    let value = if rest.trim().is_empty() {
        None
    } else {
        Some(rest.strip_prefix('=')?.trim_start_matches([' ', '\t']))
    };
    Some(Setting { is_active: uncommented.is_none(), value })
}

async fn ini_file(call: &Call<'_>) -> Result<Reply> {
    call.at_most_one_of(&["value", "values"])?;
    let mut values = call.list(if call.has("value") { "value" } else { "values" });
    let mut seen = std::collections::HashSet::new();
    values.retain(|value| seen.insert(value.clone()));
    ensure!(
        !call.is_wanted() || call.flag("allow_no_value") || call.has("value") || call.has("values"),
        "Parameter 'value(s)' must be defined if state=present and allow_no_value=False."
    );
    let text = call.open(call.word("path")).await?;
    if !call.flag("create") {
        text.must_exist("Destination")?;
    }
    let whole = ended(text.or_empty().trim_start_matches('\u{feff}'));
    let mut lines: Vec<String> = if whole.is_empty() { "\n" } else { &whole }
        .split_inclusive('\n')
        .map(str::to_owned)
        .collect();
    let untouched = lines.clone();
    let message = match (section(call, &lines), call.filled("option")) {
        (Some(range), option) if !call.is_wanted() => {
            remove(call, &mut lines, range, option, &values)
        }
        (Some(range), Some(option)) => set(call, &mut lines, range, option, values),
        (None, option) if call.is_wanted() => add_section(call, &mut lines, option, &values),
        _ => "OK",
    };
    let new = if lines == untouched && whole.is_empty() {
        text.or_empty().to_owned()
    } else {
        lines.concat()
    };
    if text.content.is_none() && lines == untouched {
        return Ok(Reply::new(false).with("msg", "OK").with("path", &text.look.path));
    }
    let reply = text.finish(call, &new, message).await?.with("path", &text.look.path);
    let reply = reply.with_all(text.summary(call, &new).await?);
    Ok(if lines == untouched { reply.with("msg", "OK") } else { reply })
}

/// The lines of the section, its heading among them. With no name it is all that precedes the first.
fn section(call: &Call<'_>, lines: &[String]) -> Option<Range<usize>> {
    let end = |from: usize| {
        (from..lines.len())
            .find(|index| lines.get(*index).is_some_and(|line| line.starts_with('[')))
            .unwrap_or(lines.len())
    };
    let Some(name) = call.filled("section") else { return Some(0..end(0)) };
    let is_heading = |line: &str| {
        line.strip_prefix('[')
            .and_then(|rest| rest.split_once(']'))
            .is_some_and(|(own, _)| own.trim() == name.trim())
    };
    let mut ranges = lines
        .iter()
        .enumerate()
        .filter(|(_, line)| is_heading(line))
        .map(|(start, _)| start..end(start + 1));
    ranges.find(|range| {
        conditions(call).iter().all(|(option, values)| {
            let mut found = lines
                .get(range.clone())
                .unwrap_or_default()
                .iter()
                .filter_map(|line| setting(line, option));
            found
                .any(|own| values.is_empty() || values.iter().any(|value| own.value == Some(value)))
        })
    })
}

fn conditions(call: &Call<'_>) -> Vec<(String, Vec<String>)> {
    let listed = call.value("section_has_values").map_or(&[][..], |all| all.one_or_many());
    let read = |condition: &muster_inventory::Value| {
        let values = condition
            .get("value")
            .or(condition.get("values"))
            .map_or(&[][..], |values| values.one_or_many());
        Some((
            condition.get("option")?.to_string(),
            values.iter().map(ToString::to_string).collect(),
        ))
    };
    listed.iter().filter_map(read).collect()
}

fn line_of(call: &Call<'_>, option: &str, value: Option<&String>) -> String {
    let sign = if call.flag("no_extra_spaces") { "=" } else { " = " };
    value.map_or_else(|| format!("{option}\n"), |value| format!("{option}{sign}{value}\n"))
}

fn remove(
    call: &Call<'_>,
    lines: &mut Vec<String>,
    range: Range<usize>,
    option: Option<&str>,
    values: &[String],
) -> &'static str {
    let goes = |line: &String| {
        let Some(option) = option else { return true };
        let is_listed = |own: &Setting<'_>| values.iter().any(|value| own.value == Some(value));
        setting(line, option)
            .is_some_and(|own| own.is_active && (call.flag("exclusive") || is_listed(&own)))
    };
    let kept: Vec<_> = lines.drain(range.clone()).filter(|line| !goes(line)).collect();
    lines.splice(range.start..range.start, kept);
    if option.is_some() { "option changed" } else { "section removed" }
}

/// Lines that have a wanted value stay. With `exclusive` the option's other lines take the values that are left, or go.
fn set(
    call: &Call<'_>,
    lines: &mut Vec<String>,
    range: Range<usize>,
    option: &str,
    values: Vec<String>,
) -> &'static str {
    let mut owed: Vec<Option<String>> = values.into_iter().map(Some).collect();
    owed.extend((owed.is_empty() && call.flag("allow_no_value")).then_some(None));
    let mut part: Vec<_> = lines.drain(range.clone()).map(Some).collect();
    let (mut others, mut message) = (Vec::new(), "option changed");
    for line in &mut part {
        let Some(own) = line
            .as_deref()
            .and_then(|line| setting(line, option))
            .filter(|own| own.is_active || call.flag("modify_inactive_option"))
        else {
            continue;
        };
        match owed
            .iter()
            .position(|value| value.as_deref() == own.value)
            .map(|index| owed.remove(index))
        {
            Some(_) if own.is_active && call.flag("ignore_spaces") => {}
            Some(value) => *line = Some(line_of(call, option, value.as_ref())),
            None => others.push(line),
        }
    }
    for line in others.into_iter().filter(|_| call.flag("exclusive")) {
        *line = (!owed.is_empty()).then(|| line_of(call, option, owed.remove(0).as_ref()));
    }
    let mut part: Vec<_> = part.into_iter().flatten().collect();
    if !owed.is_empty() {
        let at = part
            .iter()
            .rposition(|line| !line.trim().is_empty() && !line.trim_start().starts_with(['#', ';']))
            .map_or(0, |last| last + 1);
        part.splice(at..at, owed.iter().map(|value| line_of(call, option, value.as_ref())));
        message = "option added";
    }
    lines.splice(range.start..range.start, part);
    message
}

fn add_section(
    call: &Call<'_>,
    lines: &mut Vec<String>,
    option: Option<&str>,
    values: &[String],
) -> &'static str {
    lines.push(format!("[{}]\n", call.word("section")));
    for (name, values) in conditions(call).iter().filter(|(name, _)| Some(name.as_str()) != option)
    {
        lines.extend(values.iter().map(|value| line_of(call, name, Some(value))));
    }
    let Some(option) = option else { return "only section added" };
    lines.extend(values.iter().map(|value| line_of(call, option, Some(value))));
    lines.extend(values.is_empty().then(|| line_of(call, option, None)));
    "section and option added"
}

#[cfg(fuzzing)]
pub(super) fn fuzz(line: &str) {
    setting(line, "a");
}
