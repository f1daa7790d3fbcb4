//! Writing YAML byte for byte as Ansible does, so that a file it rendered does not count as changed.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use anyhow::{Result, ensure};

use super::style::{Quotes, escape, is_break, quotes_for};
use crate::limits;
use crate::value::{Map, Value, print};

const LONGEST_SIMPLE_KEY: usize = 128;

/// Which lists and dictionaries are written on one line, in brackets.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Flow {
    Never,
    Innermost,
    Always,
}

#[derive(Clone, Copy)]
pub(crate) struct YamlStyle {
    pub indent: usize,
    pub width: usize,
    pub flow: Flow,
    pub sort_keys: bool,
    /// Write what is shared once, and aliases to it afterwards.
    pub aliases: bool,
}

impl Default for YamlStyle {
    fn default() -> Self {
        Self { indent: 2, width: 80, flow: Flow::Never, sort_keys: true, aliases: false }
    }
}

pub(crate) fn to_yaml(value: &Value, style: YamlStyle) -> Result<String> {
    let mut emitter = Emitter { style, spaced: true, only_indentation: true, ..Emitter::default() };
    if style.aliases {
        emitter.find_shared(value, &mut HashSet::new());
    }
    emitter.node(value, Place::default())?;
    emitter.start_line(0);
    Ok(emitter.out)
}

#[derive(Clone, Copy, Default)]
struct Place {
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
    spaced: bool,
    /// The line so far holds only spaces and the `-`, `?` and `:` that count as indentation.
    only_indentation: bool,
    anchors: HashMap<usize, usize>,
    anchors_written: HashSet<usize>,
}

fn identity(value: &Value) -> Option<usize> {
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

    /// Anchors are numbered in the order in which their second use is met.
    fn find_shared(&mut self, value: &Value, seen: &mut HashSet<usize>) {
        let Some(id) = identity(value) else { return };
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

    fn put(&mut self, text: &str) {
        self.out.push_str(text);
        self.column += text.chars().count();
        (self.spaced, self.only_indentation) = (false, false);
    }

    fn word(&mut self, text: &str) {
        if !self.spaced {
            self.put(" ");
        }
        self.put(text);
    }

    fn line_break(&mut self, c: char) {
        self.out.push(c);
        self.column = 0;
        (self.spaced, self.only_indentation) = (true, true);
    }

    fn start_line(&mut self, indent: usize) {
        if !self.only_indentation || self.column > indent || (self.column == indent && !self.spaced)
        {
            self.line_break('\n');
        }
        self.put(&" ".repeat(indent.saturating_sub(self.column)));
        (self.spaced, self.only_indentation) = (true, true);
    }

    fn block_marker(&mut self, marker: &str, indent: usize) {
        self.start_line(indent);
        self.put(marker);
        self.only_indentation = true;
    }

    fn wrap_if_long(&mut self, indent: usize) {
        if self.column > self.style.width {
            self.start_line(indent);
        }
    }

    fn node(&mut self, value: &Value, place: Place) -> Result<()> {
        ensure!(self.out.len() <= limits::REPORT_BYTES, "the YAML would be larger than the limit");
        if let Some(&anchor) = identity(value).and_then(|id| self.anchors.get(&id)) {
            let first = self.anchors_written.insert(anchor);
            self.word(&format!("{}id{anchor:03}", if first { '&' } else { '*' }));
            if !first {
                return Ok(());
            }
        }
        let indent = place.indent.unwrap_or(0) + self.style.indent;
        match value {
            Value::List(items) | Value::Tuple(items) => self.list(items, place)?,
            Value::Map(map) => self.map(map, place)?,
            Value::Vault(text) => self.vault(text, indent),
            Value::Str(text) | Value::Unsafe(text) | Value::Verbatim(text) => {
                self.text(text, indent, place)
            }
            Value::Null => self.word("null"),
            Value::Bool(flag) => self.word(&flag.to_string()),
            Value::Float(number) => self.word(&float(*number)),
            other => self.word(&other.to_string()),
        }
        Ok(())
    }

    fn uses_flow<'a>(
        &self,
        mut children: impl ExactSizeIterator<Item = &'a Value>,
        place: Place,
    ) -> bool {
        let nested = |child: &Value| {
            child.as_list().is_some() || matches!(child, Value::Map(_) | Value::Vault(_))
        };
        place.in_flow
            || children.len() == 0
            || self.style.flow == Flow::Always
            || (self.style.flow == Flow::Innermost && !children.any(nested))
    }

    fn flow<T>(
        &mut self,
        [open, close]: [&str; 2],
        items: &[T],
        place: Place,
        mut write: impl FnMut(&mut Self, &T, Place) -> Result<()>,
    ) -> Result<()> {
        let indent = place.indent.unwrap_or(0) + self.style.indent;
        self.word(open);
        self.spaced = true;
        for (index, item) in items.iter().enumerate() {
            if index > 0 {
                self.put(",");
            }
            self.wrap_if_long(indent);
            write(self, item, Place { indent: Some(indent), in_flow: true, ..Place::default() })?;
        }
        self.put(close);
        Ok(())
    }

    fn list(&mut self, items: &[Value], place: Place) -> Result<()> {
        if self.uses_flow(items.iter(), place) {
            return self.flow(["[", "]"], items, place, Self::node);
        }
        let step = if place.in_map && !self.only_indentation { 0 } else { self.style.indent };
        let indent = place.indent.map_or(0, |indent| indent + step);
        items.iter().try_for_each(|item| {
            self.block_marker("-", indent);
            self.node(item, Place { indent: Some(indent), ..Place::default() })
        })
    }

    fn map(&mut self, map: &Map, place: Place) -> Result<()> {
        let entries = self.entries(map);
        if self.uses_flow(map.values(), place) {
            return self.flow(["{", "}"], &entries, place, |emitter, entry, place| {
                emitter.entry(*entry, place)
            });
        }
        let indent = place.indent.map_or(0, |indent| indent + self.style.indent);
        let inner = Place { indent: Some(indent), in_map: true, ..Place::default() };
        entries.into_iter().try_for_each(|entry| self.entry(entry, inner))
    }

    fn entry(&mut self, (key, value): (&Value, &Value), place: Place) -> Result<()> {
        let indent = place.indent.unwrap_or(0);
        let simple = key.as_list().is_none()
            && key
                .as_str()
                .is_none_or(|text| text.len() <= LONGEST_SIMPLE_KEY && !text.contains(is_break));
        if simple {
            if !place.in_flow {
                self.start_line(indent);
            }
            self.node(key, Place { simple_key: true, ..place })?;
            self.put(":");
        } else if place.in_flow {
            self.word("?");
            self.node(key, place)?;
            self.wrap_if_long(indent);
            self.word(":");
        } else {
            self.block_marker("?", indent);
            self.node(key, place)?;
            self.block_marker(":", indent);
        }
        self.node(value, place)
    }

    fn vault(&mut self, text: &str, indent: usize) {
        self.word(if text.ends_with('\n') { "!vault |" } else { "!vault |-" });
        self.line_break('\n');
        for line in text.lines() {
            self.start_line(indent);
            self.put(line);
            self.line_break('\n');
        }
    }

    fn text(&mut self, text: &str, indent: usize, place: Place) {
        let quotes = quotes_for(text, place.in_flow);
        let mark = match quotes {
            Quotes::None => "",
            Quotes::Single => "'",
            Quotes::Double => "\"",
        };
        self.word(mark);
        let mut previous = None;
        let mut chars = text.chars().peekable();
        let after_break =
            |previous: Option<char>| quotes == Quotes::Single && previous.is_some_and(is_break);
        while let Some(c) = chars.next() {
            let next = chars.peek().copied();
            let folds = c == ' '
                && !place.simple_key
                && self.column > self.style.width
                && previous.is_some_and(|previous| previous != ' ')
                && next.is_some_and(|next| next != ' ' || quotes == Quotes::Double);
            if folds {
                self.start_line(indent);
                if next == Some(' ') {
                    self.put("\\");
                }
            } else if let Some(escaped) = escape(c).filter(|_| quotes == Quotes::Double) {
                self.put(&escaped);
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
                    self.put("'");
                }
                self.put(c.encode_utf8(&mut [0; 4]));
            }
            previous = Some(c);
        }
        if after_break(previous) {
            self.start_line(indent);
        }
        self.put(mark);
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
            let text = to_yaml(&value, YamlStyle { indent, flow, sort_keys: false, ..YamlStyle::default() }).unwrap();
            let read = parse_yaml(&text, "f").map_err(|error| TestCaseError::fail(format!("{error}\n{text}")))?;
            prop_assert_eq!(Repr(&read.value).to_string(), Repr(&value).to_string(), "{}", text);
        }
    }
}
