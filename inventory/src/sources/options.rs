//! The options in an inventory plugin's file.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use muster_values::did_you_mean;
use muster_values::yaml::Node;

use crate::inventory::graph::Graph;
use crate::loader::Source;

pub(super) struct Options<'a> {
    node: &'a Node,
    pub source: &'a Arc<Source>,
}

impl<'a> Options<'a> {
    /// `known` has the options' names, separated by spaces. Ansible ignores any other, so it gets
    /// only a warning.
    pub fn of(
        node: &'a Node,
        source: &'a Arc<Source>,
        known: &[&str],
        graph: &Graph,
    ) -> Result<Self> {
        ensure!(node.value.as_map().is_some(), "line {}: expected a dictionary", node.line);
        let known = Vec::from_iter(known.iter().flat_map(|names| names.split(' ')));
        for (name, _) in node.entries() {
            let text = name.value.to_string();
            if !known.contains(&text.as_str()) {
                let place = source.at(name.line);
                let hint = did_you_mean(&text, &known);
                graph
                    .loader
                    .warn(format!("{place}: {} is no option here{hint}", source.quote(text)));
            }
        }
        Ok(Self { node, source })
    }

    /// A null counts as not given.
    pub fn get(&self, name: &str) -> Option<&'a Node> {
        self.node.get(name).filter(|node| !node.value.is_null())
    }

    pub fn required(&self, name: &str) -> Result<&'a Node> {
        self.get(name).with_context(|| format!("line {}: {name} is missing", self.node.line))
    }

    pub fn text(&self, name: &str) -> Option<String> {
        self.get(name).map(|node| node.value.to_string())
    }

    pub fn flag(&self, name: &str) -> Result<Option<bool>> {
        let as_flag = |node: &Node| {
            let error = || format!("line {}: {name} must be true or false", node.line);
            node.value.as_flag().with_context(error)
        };
        self.get(name).map(as_flag).transpose()
    }

    pub fn entries(&self, name: &str) -> Result<&'a [(Node, Node)]> {
        let Some(node) = self.get(name) else { return Ok(&[]) };
        ensure!(node.value.as_map().is_some(), "line {}: {name} must be a dictionary", node.line);
        Ok(node.entries())
    }

    /// An option whose value is a list of dictionaries, each with the options that are `known`.
    pub fn list_of_options(&self, name: &str, known: &str, graph: &Graph) -> Result<Vec<Self>> {
        let Some(node) = self.get(name) else { return Ok(Vec::new()) };
        ensure!(node.value.as_list().is_some(), "line {}: {name} must be a list", node.line);
        node.items().iter().map(|item| Self::of(item, self.source, &[known], graph)).collect()
    }
}
