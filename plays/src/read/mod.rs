//! Reading playbooks, roles and task files.

mod action;
mod keywords;
mod paths;
mod playbook;
mod role;
mod task;
mod validation;

use std::cell::RefCell;
use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Error, Result, anyhow};
use muster_inventory::{HostVars, Origin, ParseError, Source, Variables};
use muster_values::text::has_tags;
use muster_values::yaml::Node;
use muster_values::{Release, Value};

pub(crate) use self::action::find_module;
use crate::Options;
use crate::handlers::Handlers;
use crate::play_vars::PlayVars;
use crate::scope::Scope;

/// Reads the parts of one play, before the run or during it.
pub(crate) struct Reader<'a> {
    variables: &'a Variables,
    options: &'a Options,
    play: &'a PlayVars,
    handlers: &'a RefCell<Handlers>,
    /// The parse errors so far. A bad task does not stop the reading, so that all are reported at
    /// once.
    errors: RefCell<Vec<String>>,
    /// The keys of `module_defaults` so far. They are checked last, since one may name a module of
    /// a role that is read later.
    defaults_keys: RefCell<Vec<(String, Origin)>>,
}

/// A YAML node, and the file that it is in.
#[derive(Clone, Copy)]
struct Place<'a> {
    node: &'a Node,
    source: &'a Arc<Source>,
}

impl<'a> Place<'a> {
    fn origin(self) -> Origin {
        self.source.at(self.node.line)
    }

    fn within(self, node: &'a Node) -> Self {
        Self { node, ..self }
    }

    /// The value of `key`, unless it is absent or null.
    fn get(self, key: &str) -> Option<Self> {
        self.node.get(key).filter(|node| !node.value.is_null()).map(|node| self.within(node))
    }

    fn value(self) -> &'a Value {
        &self.node.value
    }

    fn keys(self) -> impl Iterator<Item = (String, Self)> {
        self.node.entries().iter().map(move |(key, _)| (key.value.to_string(), self.within(key)))
    }

    fn items(self, what: &str) -> Result<impl Iterator<Item = Self>> {
        match self.value().as_list().is_some() || self.value().is_null() {
            true => Ok(self.node.items().iter().map(move |node| self.within(node))),
            false => {
                Err(self.parse_error(format!("{what} must be a list, not {}", self.value().kind())))
            }
        }
    }

    fn expect_map(self, what: &str) -> Result<()> {
        self.value().as_map().map(drop).ok_or_else(|| {
            self.parse_error(format!("{what} must be a dictionary, not {}", self.value().kind()))
        })
    }

    /// A [`ParseError`] that quotes this place in the file.
    fn parse_error(self, message: impl Display) -> Error {
        ParseError(format!("{message:#}\n{}", self.origin().excerpt())).into()
    }
}

/// An error that quotes `origin` and is not a parse error, as when a file or role named there is
/// missing.
fn error_at(origin: &Origin, message: impl Display) -> Error {
    anyhow!("{message:#}\n{}", origin.excerpt())
}

fn read_file(variables: &Variables, path: &Path) -> Result<(Node, Arc<Source>)> {
    variables.inventory().loader().read_yaml(path).map_err(|error| {
        let message = format!("{error:#}");
        let after_name = message.split_once(&format!("{}:", path.display())).map(|(_, rest)| rest);
        match after_name.and_then(|rest| rest.split(':').next()?.parse().ok()) {
            Some(line) => ParseError(format!(
                "{message}\n{}",
                Source::named(path.display().to_string()).at(line).excerpt()
            ))
            .into(),
            None if path.is_file() && !message.contains("vault") => ParseError(message).into(),
            None => error,
        }
    })
}

impl<'a> Reader<'a> {
    pub fn new(
        variables: &'a Variables,
        options: &'a Options,
        play: &'a PlayVars,
        handlers: &'a RefCell<Handlers>,
    ) -> Self {
        Self {
            variables,
            options,
            play,
            handlers,
            errors: RefCell::default(),
            defaults_keys: RefCell::default(),
        }
    }

    /// Returns `read`, unless parse errors were collected on the way.
    fn finish<T>(self, read: Result<T>) -> Result<T> {
        if read.is_ok() {
            self.check_defaults_keys();
        }
        let errors: indexmap::IndexSet<_> = self.errors.take().into_iter().collect();
        if errors.is_empty() {
            return read;
        }
        Err(ParseError(
            errors
                .into_iter()
                .chain(read.err().map(|error| format!("{error:#}")))
                .collect::<Vec<_>>()
                .join("\n\n"),
        )
        .into())
    }

    fn release(&self) -> Release {
        self.config().release()
    }

    /// Fails at `place` unless the release has `what`, which `added_in` introduced.
    fn require(&self, added_in: Release, what: &str, place: Place<'_>) -> Result<()> {
        self.release().require(added_in, what).map_err(|error| place.parse_error(error))
    }

    fn vars(&self, scope: &Scope) -> Result<HostVars> {
        self.play.without_host(scope, &self.variables.no_host())
    }

    /// Renders a value that is needed before any host is known.
    fn render_static(&self, value: &Value, scope: &Scope, origin: &Origin) -> Result<Value> {
        if !has_tags(&value.to_string()) {
            return Ok(value.clone());
        }
        let hint = "only the play's, the roles' and extra variables are known here";
        self.vars(scope)?
            .render(value)
            .map_err(|error| error_at(origin, format!("{error:#} ({hint})")))
    }
}
