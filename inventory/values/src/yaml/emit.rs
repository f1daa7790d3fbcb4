//! Writing YAML byte for byte as Ansible does, so that a file it rendered does not count as
//! changed.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use anyhow::{Result, ensure};

use super::style::{Quotes, escape, is_break, quotes_for};
use crate::limits;
use crate::value::{Map, Value, print};

const LONGEST_SIMPLE_KEY: usize = 128;

/// Which lists and dictionaries are written on one line, in brackets.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Flow {
    Never,
    Innermost,
    Always,
}

#[derive(Clone, Copy)]
pub struct YamlStyle {
    pub indent: usize,
    pub width: usize,
    pub flow: Flow,
    pub sort_keys: bool,
    /// Write a shared value once with an anchor, and as an alias after that.
    pub aliases: bool,
    /// Whether `aliases` applies to dates too.
    pub date_aliases: bool,
}

impl Default for YamlStyle {
    fn default() -> Self {
        Self {
            indent: 2,
            width: 80,
            flow: Flow::Never,
            sort_keys: true,
            aliases: false,
            date_aliases: true,
        }
    }
}

pub fn to_yaml(value: &Value, style: YamlStyle) -> Result<String> {
    let mut emitter =
        Emitter { style, after_space: true, only_indentation: true, ..Emitter::default() };
    if style.aliases {
        emitter.find_shared(value, &mut HashSet::new());
    }
    emitter.node(value, Position::default())?;
    emitter.start_line(0);
    Ok(emitter.out)
}

#[derive(Clone, Copy, Default)]
struct Position {
    /// The indentation of the enclosing list or dictionary; none at the top.
    indent: Option<usize>,
    in_flow: bool,
    in_map: bool,
    simple_key: bool,
}

#[derive(Default)]
struct Emitter {
    out: String,
    style: YamlStyle,
    column: usize,
    /// The next word needs no space before it.
    after_space: bool,
    /// The line so far holds only spaces and the `-`, `?` and `:` that count as indentation.
    only_indentation: bool,
    anchors: HashMap<usize, usize>,
    anchors_written: HashSet<usize>,
}

fn address_of(value: &Value) -> Option<usize> {
    match value {
        Value::List(items) | Value::Tuple(items) => Some(Arc::as_ptr(items).addr()),
        Value::Map(map) => Some(Arc::as_ptr(map).addr()),
        Value::Vault(text) | Value::Timestamp(text) => Some(Arc::as_ptr(text).addr()),
        _ => None,
    }
}

impl Emitter {
    fn entries<'a>(&self, map: &'a Map) -> Vec<(&'a Value, &'a Value)> {
        let mut entries: Vec<_> = map.iter().collect();
        if self.style.sort_keys
            && entries.windows(2).all(|pair| pair[0].0.compare(pair[1].0).is_ok())
        {
            entries.sort_by(|left, right| left.0.total_order(right.0));
        }
        entries
    }

    /// Assigns an anchor to each value that appears more than once. Anchors are numbered in the
    /// order of their second use.
    fn find_shared(&mut self, value: &Value, seen: &mut HashSet<usize>) {
        let can_be_alias = self.style.date_aliases || !matches!(value, Value::Timestamp(_));
        let Some(id) = address_of(value).filter(|_| can_be_alias) else { return };
        if !seen.insert(id) {
            let next = self.anchors.len() + 1;
            self.anchors.entry(id).or_insert(next);
        } else if let Value::Map(map) = value {
            self.entries(map).into_iter().for_each(|(_, value)| self.find_shared(value, seen));
        } else {
            value
                .as_list()
                .unwrap_or_default()
                .iter()
                .for_each(|item| self.find_shared(item, seen));
        }
    }

    fn write_raw(&mut self, text: &str) {
        self.out.push_str(text);
        self.column += text.chars().count();
        self.after_space = false;
        self.only_indentation = false;
    }

    fn write_word(&mut self, text: &str) {
        if !self.after_space {
            self.write_raw(" ");
        }
        self.write_raw(text);
    }

    fn line_break(&mut self, c: char) {
        self.out.push(c);
        self.column = 0;
        self.after_space = true;
        self.only_indentation = true;
    }

    fn start_line(&mut self, indent: usize) {
        if !self.only_indentation
            || self.column > indent
            || (self.column == indent && !self.after_space)
        {
            self.line_break('\n');
        }
        self.write_raw(&" ".repeat(indent.saturating_sub(self.column)));
        self.after_space = true;
        self.only_indentation = true;
    }

    fn block_marker(&mut self, marker: &str, indent: usize) {
        self.start_line(indent);
        self.write_raw(marker);
        self.only_indentation = true;
    }

    fn wrap_if_long(&mut self, indent: usize) {
        if self.column > self.style.width {
            self.start_line(indent);
        }
    }

    fn node(&mut self, value: &Value, position: Position) -> Result<()> {
        ensure!(self.out.len() <= limits::REPORT_BYTES, "the YAML would be larger than the limit");
        if let Some(&anchor) = address_of(value).and_then(|id| self.anchors.get(&id)) {
            let first = self.anchors_written.insert(anchor);
            self.write_word(&format!("{}id{anchor:03}", if first { '&' } else { '*' }));
            if !first {
                return Ok(());
            }
        }
        let indent = position.indent.unwrap_or(0) + self.style.indent;
        match value {
            Value::List(items) | Value::Tuple(items) => self.list(items, position)?,
            Value::Map(map) => self.map(map, position)?,
            Value::Vault(text) => self.vault(text, indent),
            Value::Str(text) | Value::Unsafe(text) | Value::Verbatim(text) => {
                self.text(text, indent, position)
            }
            Value::Null => self.write_word("null"),
            Value::Bool(flag) => self.write_word(&flag.to_string()),
            Value::Float(number) => self.write_word(&float(*number)),
            other => self.write_word(&other.to_string()),
        }
        Ok(())
    }

    fn uses_flow<'a>(
        &self,
        mut children: impl ExactSizeIterator<Item = &'a Value>,
        position: Position,
    ) -> bool {
        let nested = |child: &Value| {
            child.as_list().is_some() || matches!(child, Value::Map(_) | Value::Vault(_))
        };
        position.in_flow
            || children.len() == 0
            || self.style.flow == Flow::Always
            || (self.style.flow == Flow::Innermost && !children.any(nested))
    }

    fn flow<T>(
        &mut self,
        [open, close]: [&str; 2],
        items: &[T],
        position: Position,
        mut write: impl FnMut(&mut Self, &T, Position) -> Result<()>,
    ) -> Result<()> {
        let indent = position.indent.unwrap_or(0) + self.style.indent;
        self.write_word(open);
        self.after_space = true;
        for (index, item) in items.iter().enumerate() {
            if index > 0 {
                self.write_raw(",");
            }
            self.wrap_if_long(indent);
            write(
                self,
                item,
                Position { indent: Some(indent), in_flow: true, ..Position::default() },
            )?;
        }
        self.write_raw(close);
        Ok(())
    }

    fn list(&mut self, items: &[Value], position: Position) -> Result<()> {
        if self.uses_flow(items.iter(), position) {
            return self.flow(["[", "]"], items, position, Self::node);
        }
        let step = if position.in_map && !self.only_indentation { 0 } else { self.style.indent };
        let indent = position.indent.map_or(0, |indent| indent + step);
        items.iter().try_for_each(|item| {
            self.block_marker("-", indent);
            self.node(item, Position { indent: Some(indent), ..Position::default() })
        })
    }

    fn map(&mut self, map: &Map, position: Position) -> Result<()> {
        let entries = self.entries(map);
        if self.uses_flow(map.values(), position) {
            return self.flow(["{", "}"], &entries, position, |emitter, entry, position| {
                emitter.entry(*entry, position)
            });
        }
        let indent = position.indent.map_or(0, |indent| indent + self.style.indent);
        let inner = Position { indent: Some(indent), in_map: true, ..Position::default() };
        entries.into_iter().try_for_each(|entry| self.entry(entry, inner))
    }

    fn entry(&mut self, (key, value): (&Value, &Value), position: Position) -> Result<()> {
        let indent = position.indent.unwrap_or(0);
        let simple = key.as_list().is_none()
            && key
                .as_str()
                .is_none_or(|text| text.len() <= LONGEST_SIMPLE_KEY && !text.contains(is_break));
        if simple {
            if !position.in_flow {
                self.start_line(indent);
            }
            self.node(key, Position { simple_key: true, ..position })?;
            self.write_raw(":");
        } else if position.in_flow {
            self.write_word("?");
            self.node(key, position)?;
            self.wrap_if_long(indent);
            self.write_word(":");
        } else {
            self.block_marker("?", indent);
            self.node(key, position)?;
            self.block_marker(":", indent);
        }
        self.node(value, position)
    }

    fn vault(&mut self, text: &str, indent: usize) {
        self.write_word(if text.ends_with('\n') { "!vault |" } else { "!vault |-" });
        self.line_break('\n');
        for line in text.lines() {
            self.start_line(indent);
            self.write_raw(line);
            self.line_break('\n');
        }
    }

    fn text(&mut self, text: &str, indent: usize, position: Position) {
        let quotes = quotes_for(text, position.in_flow);
        let mark = match quotes {
            Quotes::None => "",
            Quotes::Single => "'",
            Quotes::Double => "\"",
        };
        self.write_word(mark);
        let mut previous = None;
        let mut chars = text.chars().peekable();
        let after_break =
            |previous: Option<char>| quotes == Quotes::Single && previous.is_some_and(is_break);
        while let Some(c) = chars.next() {
            let next = chars.peek().copied();
            let folds = c == ' '
                && !position.simple_key
                && self.column > self.style.width
                && previous.is_some_and(|previous| previous != ' ')
                && next.is_some_and(|next| next != ' ' || quotes == Quotes::Double);
            if folds {
                self.start_line(indent);
                if next == Some(' ') {
                    self.write_raw("\\");
                }
            } else if let Some(escaped) = escape(c).filter(|_| quotes == Quotes::Double) {
                self.write_raw(&escaped);
            } else if is_break(c) {
                // A reader folds a single line break into a space.
                if c == '\n' && !after_break(previous) {
                    self.line_break('\n');
                }
                self.line_break(c);
            } else {
                if after_break(previous) {
                    self.start_line(indent);
                }
                if c == '\'' && quotes == Quotes::Single {
                    self.write_raw("'");
                }
                self.write_raw(c.encode_utf8(&mut [0; 4]));
            }
            previous = Some(c);
        }
        if after_break(previous) {
            self.start_line(indent);
        }
        self.write_raw(mark);
    }
}

fn float(number: f64) -> String {
    let text = print::float(number).replace("inf", ".inf").replace("nan", ".nan");
    if text.contains('.') { text } else { text.replacen('e', ".0e", 1) }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::value::print::Repr;
    use crate::yaml::parse_yaml;

    fn values() -> impl Strategy<Value = Value> {
        let text = || {
            let words = "(yes|~|null|0644|1:30|1\\.5|2020-01-01|<<|---|- a|a: b|a #b)";
            prop_oneof![words, "[ -~\n\té😀]{0,12}", "[a-c '\n]{60,200}", "[a \t]{60,200}"]
                .prop_map(Value::from)
        };
        let scalar = prop_oneof![
            Just(Value::Null),
            any::<bool>().prop_map(Value::Bool),
            any::<i64>().prop_map(Value::Int),
            any::<f64>().prop_map(Value::Float),
            text(),
            text(),
        ];
        scalar.prop_recursive(4, 24, 4, move |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
                prop::collection::vec((text(), inner), 0..4)
                    .prop_map(|entries| Map::from_iter(entries).into()),
            ]
        })
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(400))]

        #[test]
        fn what_is_written_reads_back_the_same(
            value in values(),
            indent in 2_usize..6,
            flow in prop::sample::select(&[0, 1, 2][..]),
        ) {
            let flow = [Flow::Never, Flow::Innermost, Flow::Always][flow];
            let style = YamlStyle { indent, flow, sort_keys: false, ..YamlStyle::default() };
            let text = to_yaml(&value, style).unwrap();
            let read = parse_yaml(&text, "f")
                .map_err(|error| TestCaseError::fail(format!("{error}\n{text}")))?;
            prop_assert_eq!(Repr(&read.value).to_string(), Repr(&value).to_string(), "{}", text);
        }
    }
}
