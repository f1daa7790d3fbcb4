//! Builds nodes from granit-parser's events. Handles tags, aliases and merge keys, and explains
//! errors.

use std::collections::HashMap;

use anyhow::{Context, Error, Result, anyhow, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use granit_parser::{Event, Parser, ScalarStyle, ScanError, Span, StrInput, Tag};
use indexmap::IndexMap;

use super::interned::intern;
use super::{Node, scalar};
use crate::limits;
use crate::text::{lookalike, pasting_mistake, with_likely_cause};
use crate::value::{Value, literal};

pub struct Document {
    pub root: Node,
    pub warnings: Vec<ParseWarning>,
}

/// Something that parses, but probably not as its author meant.
pub struct ParseWarning {
    pub line: usize,
    pub problem: String,
    /// The duplicate key, if that is the problem. It is separate from `problem` so that it can be
    /// hidden when the file is encrypted.
    pub key: Option<String>,
}

/// Parses one of the project's files, and interns its strings.
pub fn parse(text: &str, origin: &str) -> Result<Document> {
    parse_one(text, origin, true)
}

/// Parses YAML that is not one of the project's files. Its strings are not interned.
pub(super) fn parse_text(text: &str, origin: &str) -> Result<Document> {
    parse_one(text, origin, false)
}

/// Reads a single document. As in Ansible, text that is valid JSON is read as JSON.
fn parse_one(text: &str, origin: &str, is_file: bool) -> Result<Document> {
    let json = text
        .trim_start()
        .starts_with(['{', '['])
        .then(|| serde_json::from_str(text).ok())
        .flatten();
    let mut reader = Reader::new(text, origin, json.is_some());
    reader.interns_text = is_file && json.is_none();
    match (reader.single_document(), json) {
        (Ok(root), _) => Ok(Document { root, warnings: reader.warnings }),
        // JSON that is not also YAML can still be read, without positions.
        (Err(_), Some(json)) => {
            let root = Node::from_json(json);
            root.value.measure().with_context(|| origin.to_owned())?;
            Ok(Document { root, warnings: Vec::new() })
        }
        (Err(error), None) => Err(error),
    }
}

pub fn parse_all(text: &str, origin: &str) -> Result<Vec<Node>> {
    let mut reader = Reader::new(text, origin, false);
    std::iter::from_fn(|| reader.document().transpose()).collect()
}

struct Reader<'a> {
    parser: Parser<'a, StrInput<'a>>,
    text: &'a str,
    origin: &'a str,
    json: bool,
    interns_text: bool,
    anchors: HashMap<usize, Node>,
    alias_bytes: usize,
    warnings: Vec<ParseWarning>,
}

impl<'a> Reader<'a> {
    fn new(text: &'a str, origin: &'a str, json: bool) -> Self {
        let options = granit_parser::options! {
            emit_comments: false,
            block_scalar_eof_without_line_feed: true
        };
        let parser = Parser::new_from_str_with_options(text, options);
        Self {
            parser,
            text,
            origin,
            json,
            interns_text: false,
            anchors: HashMap::new(),
            alias_bytes: 0,
            warnings: Vec::new(),
        }
    }

    fn single_document(&mut self) -> Result<Node> {
        let root = self.document()?.unwrap_or_else(|| Node::leaf(Value::Null));
        if let Some(second) = self.document()? {
            bail!(
                "{}:{}: a second YAML document starts here; remove the `---`",
                self.origin,
                second.line
            );
        }
        Ok(root)
    }

    fn document(&mut self) -> Result<Option<Node>> {
        while let Some(next) = self.parser.next_event() {
            let (event, span) = next.map_err(|error| self.explain(&error))?;
            if event.is_node() {
                return self.node(event, span, 0).map(Some);
            }
        }
        Ok(None)
    }

    /// Reads the next node of the current list or dictionary, and says whether it is the merge key
    /// `<<`.
    fn child(&mut self, depth: usize) -> Result<Option<(Node, bool)>> {
        match self.parser.next_event().transpose().map_err(|error| self.explain(&error))? {
            Some((event, span)) if event.is_node() => {
                let is_merge_key =
                    matches!(event.scalar(), Some(("<<", ScalarStyle::Plain { .. })));
                Ok(Some((self.node(event, span, depth + 1)?, is_merge_key)))
            }
            _ => Ok(None),
        }
    }

    fn node(&mut self, event: Event<'a>, span: Span, depth: usize) -> Result<Node> {
        let origin = self.origin;
        let line = span.start.line();
        let location = || format!("{origin}:{line}");
        ensure!(
            depth <= limits::NESTING,
            "{}: nested more than {} levels deep",
            location(),
            limits::NESTING
        );
        let tag = event.tag().map(tag_name);
        let mut node = match &event {
            Event::Alias { anchor_id, .. } => self.alias(*anchor_id).with_context(location)?,
            Event::Scalar { value, style, .. } => {
                // The parser reports an empty scalar as `~`.
                let text = if matches!(style, ScalarStyle::Plain { implicit: true, .. }) {
                    ""
                } else {
                    value
                };
                match self.scalar(text, *style, tag.as_deref(), line).with_context(location)? {
                    Value::Str(text) if self.interns_text && tag.is_none() => {
                        Node::leaf(Value::Str(intern(text)))
                    }
                    other => Node::leaf(other),
                }
            }
            Event::SequenceStart { .. } => {
                let items = std::iter::from_fn(|| self.child(depth).transpose());
                Node::list(items.map(|item| Ok(item?.0)).collect::<Result<_>>()?)
            }
            _ => self.mapping(depth)?,
        };
        match tag.as_deref() {
            Some("!unsafe") => node.value = node.value.into_unsafe(),
            None | Some("!" | "!!map" | "!!seq") => {}
            Some(tag) => {
                ensure!(
                    event.scalar().is_some(),
                    "{}: the tag {tag} is not supported here",
                    location()
                )
            }
        }
        node.line = line;
        node.column = span.start.col() + 1;
        if let Some(anchor) = event.anchor_id() {
            self.anchors.insert(anchor, node.clone());
        }
        Ok(node)
    }

    fn alias(&mut self, anchor: usize) -> Result<Node> {
        let node = self.anchors.get(&anchor).context("an alias cannot be inside its own anchor")?;
        self.alias_bytes += node.value.measure().context("aliases expand too far")?;
        ensure!(
            self.alias_bytes <= limits::FILE_BYTES,
            "aliases expand too far: the limit is {} MB",
            limits::FILE_BYTES >> 20
        );
        Ok(node.clone())
    }

    fn scalar(
        &mut self,
        text: &str,
        style: ScalarStyle,
        tag: Option<&str>,
        line: usize,
    ) -> Result<Value> {
        let typed = |has_type: fn(&Value) -> bool| {
            Some(scalar::resolve(text)).filter(has_type).context("the value does not fit its tag")
        };
        match tag {
            None if !matches!(style, ScalarStyle::Plain { .. }) => Ok(text.into()),
            None if self.json => Ok(literal::python_or_json(text).unwrap_or_else(|| text.into())),
            None | Some("!") => {
                if let Some(problem) = lookalike(text) {
                    self.warnings.push(ParseWarning { line, problem: problem.into(), key: None });
                }
                Ok(scalar::resolve(text))
            }
            Some("!!str" | "!!python/unicode" | "!unsafe") => Ok(text.into()),
            Some("!vault" | "!vault-encrypted") => Ok(Value::Vault(text.into())),
            Some("!!binary") => {
                let bytes = BASE64_STANDARD.decode(text.split_whitespace().collect::<String>());
                let bytes = bytes.ok().context("the value does not fit its tag")?;
                Ok(Value::Unsafe(crate::text_from(&bytes).into()))
            }
            Some("!!null") => Ok(Value::Null),
            Some("!!bool") => typed(|value| matches!(value, Value::Bool(_))),
            Some("!!int") => typed(|value| matches!(value, Value::Int(_) | Value::BigInt(_))),
            Some("!!timestamp") => typed(|value| matches!(value, Value::Timestamp(_))),
            Some("!!float") => {
                let number = text.parse().ok().or_else(|| scalar::resolve(text).as_float());
                number.map(Value::Float).context("the value does not fit its tag")
            }
            // The error does not quote the tag, because an unquoted password that starts with `!`
            // is parsed as a tag.
            Some(_) => bail!("this tag is not supported; quote a value that starts with `!`"),
        }
    }

    fn mapping(&mut self, depth: usize) -> Result<Node> {
        let mut merged = Vec::new();
        let mut entries: IndexMap<Value, (Node, Node)> = IndexMap::new();
        while let Some((key, is_merge_key)) = self.child(depth)? {
            let origin = self.origin;
            let line = key.line;
            let (value, _) = self
                .child(depth)?
                .with_context(|| format!("{origin}:{line}: a key has no value"))?;
            if is_merge_key {
                let sources = if value.value.as_list().is_some() {
                    value.items()
                } else {
                    std::slice::from_ref(&value)
                };
                // The first of several sources wins.
                for source in sources.iter().rev() {
                    ensure!(
                        source.value.as_map().is_some(),
                        "{origin}:{line}: `<<` takes only dictionaries"
                    );
                    merged.extend(source.entries().iter().cloned());
                }
            } else if matches!(key.value, Value::Map(_) | Value::List(_)) {
                bail!(
                    "{origin}:{line}: a key cannot be {}; quote a value that starts with `{{{{`",
                    key.value.kind()
                );
            } else if let Some((earlier, _)) = entries.insert(key.value.clone(), (key, value)) {
                let problem =
                    format!("duplicate key, also on line {}; the last value is used", earlier.line);
                self.warnings.push(ParseWarning {
                    line,
                    problem,
                    key: Some(earlier.value.to_string()),
                });
            }
        }
        if !merged.is_empty() {
            entries = merged
                .into_iter()
                .map(|entry| (entry.0.value.clone(), entry))
                .chain(entries)
                .collect();
        }
        Ok(Node::map(entries.into_values().collect(), self.json))
    }

    fn explain(&self, error: &ScanError) -> Error {
        let number = error.marker().line();
        let line = self.text.lines().nth(number.saturating_sub(1)).unwrap_or_default();
        let message = format!("{}:{number}: not valid YAML: {}", self.origin, error.info());
        let is_unquoted = line.contains(": {{") || line.trim_start().starts_with("- {{");
        match pasting_mistake(line).or(is_unquoted.then_some("quote a value that starts with `{{`"))
        {
            Some(cause) => anyhow!("{message} ({cause})"),
            None => with_likely_cause(Error::msg(message), self.text),
        }
    }
}

fn tag_name(tag: &Tag) -> String {
    format!("{}{}", tag.handle(), tag.suffix()).replace("tag:yaml.org,2002:", "!!")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> String {
        parse(text, "f")
            .map_or_else(|error| format!("{error:#}"), |document| document.root.value.to_string())
    }

    #[test]
    fn own_keys_override_merged_ones_and_the_first_source_wins() {
        let text = "- &a {x: 1, y: 1}\n- &b {x: 2, z: 2}\n- {y: 3, <<: [*a, *b]}";
        assert!(read(text).ends_with("{'x': 1, 'z': 2, 'y': 3}]"), "{}", read(text));
    }

    #[test]
    fn json_keeps_its_own_numbers_and_markers() {
        assert_eq!(read("{\n\t\"a\": 1e3, \"b\": \"\\ud83d\\ude00\"}"), "{'a': 1000.0, 'b': '😀'}");
        let root = parse(r#"[{"__ansible_unsafe": "{{ a }}"}]"#, "f").unwrap().root;
        assert!(matches!(root.items()[0].value, Value::Unsafe(_)));
    }

    #[test]
    fn empty_scalars_and_final_blocks_read_as_in_pyyaml() {
        assert_eq!(
            read("a:\nb: !!str\nc: !!str ~\nd: |\n  x"),
            "{'a': None, 'b': '', 'c': '~', 'd': 'x'}"
        );
    }

    #[test]
    fn nodes_have_their_line_and_column() {
        let root = parse("# note\na:\n  - x\n  - y\n", "f").unwrap().root;
        let item = &root.get("a").unwrap().items()[1];
        assert_eq!((item.line, item.column), (4, 5));
    }

    #[test]
    fn errors_name_the_line_and_the_cause() {
        for (text, start, cause) in [
            ("a:\n\tb: 1\n", "f:2: ", "tab"),
            ("a: 1\nb: {{ a }}\n", "f:2: ", "quote a value"),
            ("a: 1\nb: “x: y”\n", "f:2: ", "smart"),
            ("a: 1\n---\nb: 2\n", "f:3: ", "second YAML document"),
            ("a: &a [*a]\n", "f:1: ", "own anchor"),
        ] {
            let error = read(text);
            assert!(error.starts_with(start) && error.contains(cause), "{error}");
        }
    }

    #[test]
    fn alias_bombs_and_deep_nesting_are_refused() {
        let wide: String = (1..60).map(|n| format!("- &a{n} [*a{0}, *a{0}]\n", n - 1)).collect();
        assert!(read(&format!("- &a0 x\n{wide}")).contains("aliases expand too far"));
        let deep: String = (1..500).map(|n| format!("- &a{n} [*a{}]\n", n - 1)).collect();
        assert!(read(&format!("- &a0 x\n{deep}")).contains("levels deep"));
        assert!(read(&"[".repeat(100_000)).starts_with("f:1: "));
    }
}
