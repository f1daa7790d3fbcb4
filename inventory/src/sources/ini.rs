//! INI inventories.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use indexmap::IndexMap;
use muster_values::text::lookalike;
use muster_values::{Value, literal};

use super::add_hosts;
use crate::inventory::graph::{Definition, Graph, GroupId, UNGROUPED};
use crate::loader::{Origin, Source};

#[derive(Clone, Copy)]
enum Section {
    Hosts,
    Vars,
    Children,
}

/// A group that has been used but not declared yet.
struct Pending {
    first_use: Origin,
    /// The groups that list it as a child, and where.
    parents: Vec<(GroupId, Origin)>,
}

struct Reader<'a> {
    graph: &'a mut Graph,
    source: &'a Source,
    group: GroupId,
    section: Section,
    pending: IndexMap<String, Pending>,
}

pub(super) fn read(graph: &mut Graph, text: &str, source: &Arc<Source>) -> Result<()> {
    let mut reader = Reader {
        graph,
        source,
        group: UNGROUPED,
        section: Section::Hosts,
        pending: IndexMap::new(),
    };
    for (index, line) in text.lines().map(str::trim).enumerate() {
        if line.is_empty() || line.starts_with(['#', ';']) {
            continue;
        }
        let origin = source.at(index + 1);
        let result = reader.line(line, &origin);
        let without_comment = line.split_once(" #").map_or(line, |(code, _)| code);
        match (result, lookalike(without_comment)) {
            (Ok(()), None) => {}
            (Ok(()), Some(problem)) => reader.graph.loader.warn(format!("{origin}: {problem}")),
            (Err(error), None) => bail!("{origin}: {error:#}"),
            (Err(error), Some(problem)) => bail!("{origin}: {error:#} ({problem})"),
        }
    }
    match reader.pending.first() {
        Some((name, Pending { first_use, .. })) => {
            bail!(
                "{first_use}: the group {} is used here, but no section declares it",
                source.quote(name)
            )
        }
        None => Ok(()),
    }
}

impl Reader<'_> {
    fn line(&mut self, line: &str, origin: &Origin) -> Result<()> {
        if let Some((name, kind)) = header(line) {
            return self.start_section(name, kind, origin);
        }
        ensure!(
            !(line.starts_with('[') && line.ends_with(']')),
            "{} is not a section header; one has no spaces and at most one colon",
            self.source.quote(line)
        );
        match self.section {
            Section::Hosts => self.host(line, origin),
            Section::Children => self.child(line, origin),
            Section::Vars => {
                let (name, definition) = self.assignment(line, origin, str::trim)?;
                self.graph.set_group_variable(self.group, name, definition)
            }
        }
    }

    fn start_section(&mut self, name: &str, kind: &str, origin: &Origin) -> Result<()> {
        self.section = match kind {
            "hosts" => Section::Hosts,
            "vars" => Section::Vars,
            "children" => Section::Children,
            _ => {
                bail!("{} is not a kind of section; use vars or children", self.source.quote(kind))
            }
        };
        let name = self.graph.canonical_group_name(name);
        let known = self.graph.groups.contains_key(&name);
        self.group = self.graph.add_group(&name)?;
        if !matches!(self.section, Section::Vars) {
            for (parent, listed_at) in
                self.pending.shift_remove(&name).into_iter().flat_map(|pending| pending.parents)
            {
                self.graph
                    .add_child(parent, self.group)
                    .with_context(|| format!("with line {}", listed_at.line))?;
            }
        } else if !known {
            self.pending_group(name, origin);
        }
        Ok(())
    }

    fn pending_group(&mut self, name: String, origin: &Origin) -> &mut Pending {
        self.pending
            .entry(name)
            .or_insert_with(|| Pending { first_use: origin.clone(), parents: Vec::new() })
    }

    fn child(&mut self, line: &str, origin: &Origin) -> Result<()> {
        let (name, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        ensure!(is_group_name(name) && is_blank(rest), "expected only the name of a group");
        let name = self.graph.canonical_group_name(name);
        let parent = self.group;
        match self.graph.groups.get_index_of(&name) {
            Some(child) => self.graph.add_child(parent, child)?,
            None => self.pending_group(name, origin).parents.push((parent, origin.clone())),
        }
        Ok(())
    }

    fn host(&mut self, line: &str, origin: &Origin) -> Result<()> {
        let words = split_words(line)?;
        let (pattern, assignments) = words.split_first().context("expected a host")?;
        ensure!(
            pattern != "---" && !pattern.ends_with(':'),
            "{} is not a host; if this file is YAML, end its name in .yml",
            self.source.quote(pattern)
        );
        let variables = assignments.iter().map(|word| self.assignment(word, origin, |part| part));
        let variables = variables.collect::<Result<Vec<_>>>()?;
        add_hosts(self.graph, pattern, self.group, &variables, origin)
    }

    /// Parses `name=value`. The error does not quote text that lacks an `=`, because it may be the
    /// second word of a password.
    fn assignment(
        &self,
        text: &str,
        origin: &Origin,
        trim: fn(&str) -> &str,
    ) -> Result<(Value, Definition)> {
        let (name, value) = text.split_once('=').context(match self.section {
            Section::Vars => "expected name=value",
            _ => "expected only name=value words after the host; quote a value that has spaces",
        })?;
        let value = literal::python(trim(value)).unwrap_or_else(|| trim(value).into());
        if self.source.encrypted {
            self.graph.loader.record_ini_value(&value);
        }
        Ok((trim(name).into(), Definition { value, origin: origin.clone() }))
    }
}

fn is_group_name(name: &str) -> bool {
    !name.is_empty() && !name.contains(|c: char| c == ':' || c == ']' || c.is_whitespace())
}

fn is_blank(rest: &str) -> bool {
    rest.trim_start().chars().next().is_none_or(|c| c == '#')
}

/// The group and kind of `[group]` or `[group:kind]`.
fn header(line: &str) -> Option<(&str, &str)> {
    let (inside, rest) = line.strip_prefix('[')?.split_once(']')?;
    let (name, kind) = inside.split_once(':').unwrap_or((inside, "hosts"));
    (is_group_name(name) && is_group_name(kind) && is_blank(rest)).then_some((name, kind))
}

/// Splits a line into words as Python's `shlex` does. Unlike a shell, it starts a comment at an
/// unquoted `#` even inside a word.
fn split_words(line: &str) -> Result<Vec<String>> {
    let mut words = Vec::new();
    let mut word: Option<String> = None;
    let mut quote = None;
    let mut chars = line.chars();
    while let Some(c) = chars.next() {
        match (quote, c) {
            (None, '#') => break,
            (None, ' ' | '\t') => words.extend(word.take()),
            (None, '"' | '\'') => {
                quote = Some(c);
                word.get_or_insert_default();
            }
            _ if quote == Some(c) => quote = None,
            (None | Some('"'), '\\') => {
                let escaped = chars.next().context(
                    "the line ends in a backslash, but a host cannot continue on the next",
                )?;
                let kept = quote.is_some() && !matches!(escaped, '"' | '\\');
                word.get_or_insert_default()
                    .extend(kept.then_some('\\').into_iter().chain([escaped]));
            }
            _ => word.get_or_insert_default().push(c),
        }
    }
    words.extend(word);
    quote.map_or(Ok(words), |quote| Err(anyhow!("a {quote} is never closed")))
}
