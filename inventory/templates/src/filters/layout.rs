//! Filters that lay text out: comments, wrapping, HTML and pretty printing.

use anyhow::{Context, Result, bail, ensure};
use muster_values::limits::ensure_fits;
use muster_values::print::Repr;
use muster_values::regex::{self, Flags};
use muster_values::{Map, Value};

use crate::call::{Builtin, Call, builtin, count};
use crate::evaluate::resolve;
use crate::operators;

const ENTITIES: [(&str, &str); 5] =
    [("&", "&amp;"), ("<", "&lt;"), (">", "&gt;"), ("\"", "&#34;"), ("'", "&#39;")];

pub(crate) const FILTERS: &[Builtin] = &[
    builtin(
        "comment",
        "style * decoration newline beginning end prefix prefix_count postfix postfix_count",
        comment,
    ),
    builtin("truncate", "length killwords end leeway", truncate),
    builtin("wordcount", "", |call| {
        let text = call.text()?;
        Ok(count(
            text.split(|c: char| !c.is_alphanumeric() && c != '_')
                .filter(|word| !word.is_empty())
                .count(),
        ))
    }),
    builtin("wordwrap", "width break_long_words wrapstring break_on_hyphens", word_wrap),
    builtin("escape", "", |call| Ok(escaped(&call.text()?).into())),
    builtin("e", "", |call| Ok(escaped(&call.text()?).into())),
    builtin("forceescape", "", |call| Ok(escaped(&call.text()?).into())),
    builtin("striptags", "", |call| {
        let text = replaced(&call.text()?, r"(?s)<!--.*?-->|<.*?>", "")?
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ");
        let text = text.replace("&quot;", "\"").replace("&nbsp;", "\u{a0}");
        Ok(ENTITIES
            .iter()
            .rev()
            .fold(text, |text, (plain, entity)| text.replace(entity, plain))
            .into())
    }),
    builtin("urlize", "", |call| {
        let text = replaced(
            &escaped(&call.text()?),
            r"\bhttps?://[^\s]*[^\s.,)]",
            r#"<a href="\g<0>" rel="noopener">\g<0></a>"#,
        )?;
        Ok(replaced(
            &text,
            r"(?<![^\s(])www\.[^\s]*[^\s.,)]",
            r#"<a href="https://\g<0>" rel="noopener">\g<0></a>"#,
        )?
        .into())
    }),
    builtin("xmlattr", "autospace", |call| {
        let entries = operators::entries(&call.input)?;
        let present = entries.iter().filter(|(_, value)| !value.is_null() && !value.is_undefined());
        let text: String = present
            .map(|(name, value)| {
                format!(" {}=\"{}\"", escaped(&name.to_string()), escaped(&value.to_string()))
            })
            .collect();
        Ok(if call.flag_or("autospace", true) { &text } else { text.trim_start() }.into())
    }),
    builtin("pprint", "", |call| {
        let value = resolve(&call.input)?;
        let text = match call.release().pretty_prints_containers() || !value.is_container() {
            true => pretty(&with_sorted_keys(&value), 0, 0),
            false => value.to_text()?,
        };
        Ok(text.into())
    }),
];

fn escaped(text: &str) -> String {
    ENTITIES.iter().fold(text.to_owned(), |text, (plain, entity)| text.replace(plain, entity))
}

fn replaced(text: &str, pattern: &str, replacement: &str) -> Result<String> {
    let compiled = regex::compile(pattern, Flags::default())?;
    let (result, _) = regex::substitute(&compiled, text, replacement, usize::MAX)?;
    Ok(result)
}

fn comment(call: &Call<'_>) -> Result<Value> {
    let (beginning, decoration, end) = match call.string_or("style", "plain")?.as_str() {
        "plain" => ("", "# ", ""),
        "erlang" => ("", "% ", ""),
        "c" => ("", "// ", ""),
        "cblock" => ("/*", " * ", " */"),
        "xml" => ("<!--", " - ", "-->"),
        _ => bail!("style must be plain, erlang, c, cblock or xml"),
    };
    let decoration = call.string_or("decoration", decoration)?;
    let newline = call.string_or("newline", "\n")?;
    let border = |name: &str| -> Result<Vec<String>> {
        let line = call.string_or(name, decoration.trim_end())?;
        let times = call.size(&format!("{name}_count"))?.unwrap_or(1);
        ensure_fits(times, line.len() + size_of::<String>())?;
        Ok(vec![line; times])
    };
    let is_non_empty = |line: &String| !line.is_empty();
    let mut lines =
        Vec::from_iter(Some(call.string_or("beginning", beginning)?).filter(is_non_empty));
    lines.extend(
        border("prefix")?
            .into_iter()
            .filter(is_non_empty)
            .map(|line| if line == newline { String::new() } else { line }),
    );
    let text = call.text()?;
    let last = text.split(&newline).count() - 1;
    lines.extend(text.split(&newline).enumerate().map(|(index, line)| match line {
        "" if index < last => decoration.trim_end().to_owned(),
        _ => format!("{decoration}{line}"),
    }));
    lines.extend(border("postfix")?);
    lines.extend(Some(call.string_or("end", end)?).filter(is_non_empty));
    Ok(lines.join(&newline).into())
}

fn truncate(call: &Call<'_>) -> Result<Value> {
    let text = call.text()?;
    let end = call.string_or("end", "...")?;
    let length = call.size("length")?.unwrap_or(255);
    let available = length
        .checked_sub(end.chars().count())
        .context("length is less than the length of `end`")?;
    if text.chars().count() <= length.saturating_add(call.size("leeway")?.unwrap_or(5)) {
        return Ok(text.into());
    }
    let kept: String = text.chars().take(available).collect();
    let whole_words = kept.rsplit_once(' ').filter(|_| !call.flag("killwords"));
    Ok([whole_words.map_or(kept.as_str(), |(words, _)| words), &end].concat().into())
}

fn word_wrap(call: &Call<'_>) -> Result<Value> {
    let width = call.size("width")?.unwrap_or(79);
    ensure!(width > 0, "width must be positive");
    let hyphens = if call.flag_or("break_on_hyphens", true) {
        r"|\S*?[^\W\d]{2}-(?=[^\W\d]-?[^\W\d])"
    } else {
        ""
    };
    let piece = regex::compile(&format!(r"\s+{hyphens}|\S+"), Flags::default())?;
    let mut lines = Vec::new();
    for paragraph in call.text()?.lines() {
        let mut line = String::new();
        for found in piece.find_iter(paragraph) {
            let mut word = found?.as_str();
            while line.chars().count() + word.chars().count() > width {
                if word.trim().is_empty() {
                    word = "";
                } else if word.chars().count() > width && call.flag_or("break_long_words", true) {
                    let available = width.saturating_sub(line.chars().count());
                    let head;
                    (head, word) =
                        word.split_at(word.char_indices().nth(available).map_or(0, |(at, _)| at));
                    line.push_str(head);
                } else if line.is_empty() {
                    break;
                }
                lines.push(std::mem::take(&mut line).trim_end().to_owned());
            }
            line.push_str(word);
        }
        lines
            .extend((!line.is_empty() || paragraph.is_empty()).then(|| line.trim_end().to_owned()));
    }
    Ok(lines.join(&call.string_or("wrapstring", "\n")?).into())
}

fn with_sorted_keys(value: &Value) -> Value {
    match value {
        Value::List(items) => items.iter().map(with_sorted_keys).collect(),
        Value::Map(map) => {
            let mut map: Map =
                map.iter().map(|(key, value)| (key.clone(), with_sorted_keys(value))).collect();
            map.sort_by(|left, _, right, _| left.total_order(right));
            map.into()
        }
        other => other.clone(),
    }
}

/// Python's `pformat`, for a value that starts at `column` and has `trailing` characters after it.
fn pretty(value: &Value, column: usize, trailing: usize) -> String {
    let flat = Repr(value).to_string();
    let (open, close, parts): (_, _, Vec<_>) = match value {
        _ if column + flat.chars().count() + trailing <= 80 => return flat,
        Value::List(items) => ('[', ']', items.iter().map(|item| (String::new(), item)).collect()),
        Value::Map(map) => {
            ('{', '}', map.iter().map(|(key, value)| (format!("{}: ", Repr(key)), value)).collect())
        }
        _ => return flat,
    };
    let lines = parts.iter().enumerate().map(|(index, (label, part))| {
        let after = if index + 1 == parts.len() { trailing + 1 } else { 1 };
        format!("{label}{}", pretty(part, column + 1 + label.chars().count(), after))
    });
    format!("{open}{}{close}", lines.collect::<Vec<_>>().join(&format!(",\n{:1$}", "", column + 1)))
}
