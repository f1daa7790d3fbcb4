//! `ini_file`.

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use muster_inventory::Value;
use muster_inventory::regex::{self, Flags, Regex};

use super::put::Inheritance;
use super::text::with_line_end;
use super::{AttributeArgs, FileWriter, registered_diff};
use crate::arguments::{HostPath, Items, Presence, TextField, arguments, at_most_one_of};
use crate::catalogue::{Spec, module};
use crate::{Call, Reply};

pub const INI_FILE: Spec =
    module!("ini_file", IniFileArgs, ini_file).in_collection("community.general");

arguments! {
    struct IniFileArgs {
        #[aliases("dest")]
        path: HostPath,
        section: Option<String>,
        option: Option<String>,
        value: Option<String>,
        values: Option<Items>,
        backup: bool,
        state: Presence = Presence::Present,
        exclusive: bool = true,
        no_extra_spaces: bool,
        ignore_spaces: bool,
        allow_no_value: bool,
        modify_inactive_option: bool = true,
        create: bool = true,
        follow: bool,
        section_has_values: Vec<Value>,
        file_attributes: AttributeArgs,
    }
}

/// Finds the lines of one option.
struct Key<'a> {
    name: &'a str,
    pattern: Regex,
}

/// A line that sets an option, or would if it were not a comment.
struct OptionLine<'a> {
    is_active: bool,
    /// The option's value, which is empty if the line has no `=`.
    value: &'a str,
}

/// An item of `section_has_values`.
struct Condition<'a> {
    key: Key<'a>,
    values: Vec<String>,
}

impl<'a> Key<'a> {
    fn new(name: &'a str) -> Result<Self> {
        let pattern =
            format!(r"\A[ \t]*([#;])??[ \t]*{}[ \t]*(?:=|\n)[ \t]*(.*)", regex::escape(name));
        Ok(Self { name, pattern: regex::compile(&pattern, Flags::default())? })
    }

    fn read<'l>(&self, line: &'l str) -> Option<OptionLine<'l>> {
        let found = self.pattern.captures(line).ok()??;
        Some(OptionLine { is_active: found.get(1).is_none(), value: found.get(2)?.as_str() })
    }

    fn line(&self, args: &IniFileArgs, value: Option<&str>) -> String {
        let sign = if args.no_extra_spaces { "=" } else { " = " };
        let name = self.name;
        value.map_or_else(|| format!("{name}\n"), |value| format!("{name}{sign}{value}\n"))
    }

    /// Rewrites `line` to set `value`. With `ignore_spaces`, a line that already sets that value is
    /// left as it is.
    fn rewrite(&self, args: &IniFileArgs, line: &mut String, value: Option<&str>) {
        let new = self.line(args, value);
        let settings = self.read(line).zip(self.read(&new));
        let is_same = settings.is_some_and(|(old, new)| old.is_active && old.value == new.value);
        if !(is_same && args.ignore_spaces) {
            *line = new;
        }
    }
}

impl<'a> Condition<'a> {
    fn read(item: &'a Value) -> Result<Self> {
        let given =
            item.as_map().context("each item of section_has_values must be a dictionary")?;
        for name in given.keys().map(ToString::to_string) {
            ensure!(
                ["option", "value", "values"].contains(&name.as_str()),
                "Unsupported parameters in section_has_values: {name}"
            );
        }
        let field = |name| item.get(name).filter(|value| !value.is_null());
        let option = field("option")
            .and_then(Value::as_str)
            .context("section_has_values needs an option")?;
        let values = match (field("value"), field("values")) {
            (Some(_), Some(_)) => anyhow::bail!("parameters are mutually exclusive: value|values"),
            (Some(value), None) => vec![value.to_string()],
            (None, Some(values)) => match values.as_str() {
                Some(text) => text.split(',').map(str::to_owned).collect(),
                None => values.one_or_many().iter().map(ToString::to_string).collect(),
            },
            (None, None) => Vec::new(),
        };
        Ok(Self { key: Key::new(option)?, values })
    }

    fn is_met(&self, lines: &[String]) -> bool {
        let mut settings = lines.iter().filter_map(|line| self.key.read(line));
        settings.any(|option_line| {
            self.values.is_empty() || self.values.iter().any(|value| value == option_line.value)
        })
    }
}

async fn ini_file(call: &Call<'_>, args: &IniFileArgs) -> Result<Reply> {
    at_most_one_of!(args.value, args.values)?;
    let mut values = match &args.value {
        Some(value) => vec![value.clone()],
        None => args.values.as_deref().unwrap_or_default().to_vec(),
    };
    let mut seen = std::collections::HashSet::new();
    values.retain(|value| seen.insert(value.clone()));
    ensure!(
        !args.state.is_present() || args.allow_no_value || !values.is_empty(),
        "Parameter 'value(s)' must be defined if state=present and allow_no_value=False."
    );
    ensure!(
        args.state.is_present() || args.section.non_empty().or(args.option.non_empty()).is_some(),
        "state=absent needs a section or an option"
    );
    let key = args.option.non_empty().map(Key::new).transpose()?;
    let conditions =
        args.section_has_values.iter().map(Condition::read).collect::<Result<Vec<_>>>()?;
    let text = call.open(&args.path).await?;
    if !args.create {
        text.must_exist("Destination")?;
    }
    // Ansible reads any line end as `\n`, and drops a byte-order mark. Neither is a change by
    // itself.
    let old = text.or_empty().strip_prefix('\u{feff}').unwrap_or(text.or_empty());
    let old = old.replace("\r\n", "\n").replace('\r', "\n");
    let start = if old.is_empty() { "\n".into() } else { with_line_end(&old) };
    let mut lines: Vec<String> = start.split_inclusive('\n').map(str::to_owned).collect();
    let message = match (section(args, &lines, &conditions), &key) {
        (Some(range), key) if !args.state.is_present() => {
            remove(args, &mut lines, range, key.as_ref(), &values)
        }
        (Some(range), Some(key)) => set(args, &mut lines, range, key, values),
        (None, key) if args.state.is_present() => {
            add_section(args, &mut lines, key.as_ref(), values, &conditions)?
        }
        _ => "OK",
    };
    let edited = lines.concat();
    let path = &text.info.path;
    let diff = registered_diff::for_edit(call, &format!("{path} (content)"), &old, &edited);
    let message = if edited == start { "OK" } else { message };
    let is_changed = edited != start || !old.is_empty() && start != old;
    let mut reply = Reply::new(false);
    if is_changed || text.content.is_some() {
        let new = if is_changed { edited.as_str() } else { text.or_empty() };
        let mut writer = FileWriter::from_args(&args.file_attributes, args.backup, None)?;
        if !args.follow {
            writer.inheritance = Inheritance::LinkTarget;
        }
        let saved = text.save(call, new, &writer).await?;
        reply = text.describe(saved, new, message).with_all(text.summary(call, new).await?);
    }
    Ok(reply.with("msg", message).with("path", path).with("diff", diff))
}

/// The range of lines of the task's section, including its heading. If the task names no section,
/// it is everything before the first heading.
fn section(
    args: &IniFileArgs,
    lines: &[String],
    conditions: &[Condition<'_>],
) -> Option<Range<usize>> {
    let end = |from: usize| {
        (from..lines.len()).find(|index| lines[*index].starts_with('[')).unwrap_or(lines.len())
    };
    let meets_conditions = |range: &Range<usize>| {
        conditions.iter().all(|condition| condition.is_met(&lines[range.clone()]))
    };
    let Some(name) = args.section.non_empty() else {
        return Some(0..end(0)).filter(meets_conditions);
    };
    let is_heading = |line: &str| {
        let rest =
            line.strip_prefix('[').and_then(|rest| rest.trim_start().strip_prefix(name.trim()));
        rest.is_some_and(|rest| rest.trim_start().starts_with(']'))
    };
    let starts = (0..lines.len()).filter(|index| is_heading(&lines[*index]));
    starts.map(|start| start..end(start + 1)).find(meets_conditions)
}

fn remove(
    args: &IniFileArgs,
    lines: &mut Vec<String>,
    range: Range<usize>,
    key: Option<&Key<'_>>,
    values: &[String],
) -> &'static str {
    let is_removed = |line: &String| {
        let Some(key) = key else { return true };
        let is_listed =
            |option_line: &OptionLine<'_>| values.iter().any(|value| option_line.value == value);
        key.read(line).is_some_and(|option_line| {
            option_line.is_active && (args.exclusive || is_listed(&option_line))
        })
    };
    let kept: Vec<_> = lines.drain(range.clone()).filter(|line| !is_removed(line)).collect();
    lines.splice(range.start..range.start, kept);
    if key.is_some() { "option changed" } else { "section removed" }
}

/// Sets the option's values in a section. Lines that already have a wanted value stay. With
/// `exclusive` and without `allow_no_value`, the option's other lines are given the remaining
/// values, or are removed if none remain.
fn set(
    args: &IniFileArgs,
    lines: &mut Vec<String>,
    range: Range<usize>,
    key: &Key<'_>,
    mut remaining: Vec<String>,
) -> &'static str {
    let allows_bare = args.allow_no_value;
    let mut section_lines: Vec<_> = lines.drain(range.clone()).collect();
    let mut others = Vec::new();
    let mut has_bare = false;
    for (index, line) in section_lines.iter_mut().enumerate() {
        let option_line = key
            .read(line)
            .filter(|option_line| option_line.is_active || args.modify_inactive_option);
        let Some(option_line) = option_line else { continue };
        if let Some(position) = remaining.iter().position(|value| value == option_line.value) {
            let value =
                Some(remaining.remove(position)).filter(|value| !(value.is_empty() && allows_bare));
            has_bare |= value.is_none();
            key.rewrite(args, line, value.as_deref());
        } else if remaining.is_empty() && allows_bare {
            key.rewrite(args, line, None);
            has_bare = true;
            break;
        } else {
            others.push(index);
        }
    }
    if args.exclusive && !allows_bare {
        let surplus = others.split_off(remaining.len().min(others.len()));
        for index in others {
            key.rewrite(args, &mut section_lines[index], Some(&remaining.remove(0)));
        }
        for index in surplus.into_iter().rev() {
            section_lines.remove(index);
        }
    }
    let mut added: Vec<_> = remaining.iter().map(|value| key.line(args, Some(value))).collect();
    added.extend((remaining.is_empty() && allows_bare && !has_bare).then(|| key.line(args, None)));
    let message = if added.is_empty() { "option changed" } else { "option added" };
    let is_content =
        |line: &String| !line.trim_start_matches([' ', '\t']).starts_with(['#', ';', '\n']);
    let at = section_lines.iter().rposition(is_content).map_or(0, |last| last + 1);
    section_lines.splice(at..at, added);
    lines.splice(range.start..range.start, section_lines);
    message
}

fn add_section(
    args: &IniFileArgs,
    lines: &mut Vec<String>,
    key: Option<&Key<'_>>,
    mut values: Vec<String>,
    conditions: &[Condition<'_>],
) -> Result<&'static str> {
    let name = args
        .section
        .non_empty()
        .context("section_has_values is not met, and no section is named")?;
    lines.push(format!("[{name}]\n"));
    let lines_of = |key: &Key<'_>, values: &[String]| {
        let bare = (values.is_empty() && args.allow_no_value).then(|| key.line(args, None));
        values.iter().map(|value| key.line(args, Some(value))).chain(bare).collect::<Vec<_>>()
    };
    for condition in conditions {
        if key.is_none_or(|key| key.name != condition.key.name) {
            lines.extend(lines_of(&condition.key, &condition.values));
        } else if !args.exclusive {
            let more: Vec<_> =
                condition.values.iter().filter(|value| !values.contains(value)).cloned().collect();
            values.extend(more);
        }
    }
    let Some(key) = key else { return Ok("only section added") };
    lines.extend(lines_of(key, &values));
    Ok("section and option added")
}
