//! YAML and JSON inventories.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use muster_values::Value;
use muster_values::yaml::Node;

use super::add_hosts;
use crate::inventory::graph::{Definition, Graph, GroupId};
use crate::loader::Source;

pub(super) fn read(graph: &mut Graph, root: &Node, source: &Arc<Source>) -> Result<()> {
    let mut reader = Reader { graph, source };
    root.entries()
        .iter()
        .try_for_each(|(name, content)| reader.group(name, Some(content)).map(drop))
}

/// Turns each entry of a dictionary into a variable definition.
pub(super) fn definitions(map: &Node, source: &Arc<Source>) -> Vec<(Value, Definition)> {
    let define = |(name, node): &(Node, Node)| {
        (name.value.clone(), Definition { value: node.value.clone(), origin: source.at(name.line) })
    };
    map.entries().iter().map(define).collect()
}

struct Reader<'a> {
    graph: &'a mut Graph,
    source: &'a Arc<Source>,
}

impl Reader<'_> {
    fn name<'n>(&self, node: &'n Node, kind: &str) -> Result<&'n str> {
        let location = self.source.at(node.line);
        node.value.as_str().with_context(|| {
            format!("{location}: the name of a {kind} cannot be {}; quote it", node.value.kind())
        })
    }

    /// Adds a group and its contents. Returns `None` if the group is skipped because it is not a
    /// dictionary.
    fn group(&mut self, name: &Node, content: Option<&Node>) -> Result<Option<GroupId>> {
        let location = self.source.at(name.line);
        if content.is_some_and(|content| !matches!(content.value, Value::Map(_) | Value::Null)) {
            let name = self.source.quote(&name.value);
            self.graph.loader.warn(format!(
                "{location}: skipping {name}: a group is a dictionary of hosts, children and vars"
            ));
            return Ok(None);
        }
        let group = self.graph.add_group(self.name(name, "group")?).context(location)?;
        for (key, section) in content.map_or(&[][..], Node::entries) {
            let location = self.source.at(key.line);
            match key.value.as_str() {
                Some("hosts") => self.hosts(group, section)?,
                Some("children") => self.children(group, section)?,
                Some("vars") => {
                    for (name, node) in self.entries(section)? {
                        let value = node.map_or(Value::Null, |node| node.value.clone());
                        let origin = self.source.at(name.line);
                        let definition = Definition { value, origin: origin.clone() };
                        self.graph
                            .set_group_variable(group, name.value.clone(), definition)
                            .context(origin)?;
                    }
                }
                _ => self.graph.loader.warn(format!(
                    "{location}: skipping {}: a group has only hosts, children and vars",
                    self.source.quote(&key.value)
                )),
            }
        }
        Ok(Some(group))
    }

    /// The entries of a `hosts`, `children` or `vars` section, which may be a dictionary, empty, or
    /// a single name.
    fn entries<'n>(&self, section: &'n Node) -> Result<Vec<(&'n Node, Option<&'n Node>)>> {
        match &section.value {
            Value::Map(_) | Value::Null => {
                Ok(section.entries().iter().map(|(key, value)| (key, Some(value))).collect())
            }
            Value::Str(_) => Ok(vec![(section, None)]),
            other => bail!(
                "{}: expected `name:` lines, found {}",
                self.source.at(section.line),
                other.kind()
            ),
        }
    }

    fn children(&mut self, parent: GroupId, section: &Node) -> Result<()> {
        for (name, content) in self.entries(section)? {
            let location = self.source.at(name.line);
            let child = self
                .group(name, content)?
                .or_else(|| self.graph.groups.get_index_of(name.value.as_str()?));
            let child = child.with_context(|| {
                format!("{location}: a child group must be a dictionary or empty")
            })?;
            self.graph.add_child(parent, child).context(location)?;
        }
        Ok(())
    }

    fn hosts(&mut self, group: GroupId, section: &Node) -> Result<()> {
        for (name, content) in self.entries(section)? {
            let location = self.source.at(name.line);
            let content = content.filter(|content| content.value.is_true());
            ensure!(
                content.is_none_or(|content| content.value.as_map().is_some()),
                "{location}: a host's variables must be `name: value` lines"
            );
            let variables =
                content.map(|content| definitions(content, self.source)).unwrap_or_default();
            add_hosts(self.graph, self.name(name, "host")?, group, &variables, &location)
                .context(location)?;
        }
        Ok(())
    }
}
