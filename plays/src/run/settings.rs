//! A play's own keywords, templated: its hosts, their order and batches, and its strategy.

use anyhow::{Context, Result, anyhow, bail};
use muster_inventory::{Config, Inventory, Variables};
use muster_templates::Random;
use muster_values::Value;

use crate::Options;
use crate::model::Play;
use crate::scope::Scope;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Strategy {
    Linear,
    Free,
    /// Like `Free`, but at most `forks` hosts are between the play's start and its end.
    HostPinned,
}

impl Strategy {
    pub fn named(name: &str) -> Result<Self> {
        let name = name.trim_start_matches("ansible.builtin.");
        // Mitogen's strategies differ from Ansible's only in speed.
        let name = name.rsplit_once("mitogen_").map_or(name, |(_, plain)| plain);
        let known = [Self::Linear, Self::Free, Self::HostPinned];
        known.into_iter().find(|strategy| strategy.name() == name).with_context(|| {
            format!("the strategy {name} is not supported; linear, free and host_pinned are")
        })
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Linear => "linear",
            Self::Free => "free",
            Self::HostPinned => "host_pinned",
        }
    }
}

pub(crate) struct PlaySettings {
    pub name: String,
    pub patterns: Vec<String>,
    order: String,
    serial: Vec<Value>,
    pub(super) strategy: Strategy,
    pub(super) forces_handlers: Option<bool>,
    pub(super) max_fail_percentage: Option<f64>,
    pub(super) gathers: bool,
    /// Facts are not gathered for a host whose facts are already known.
    pub(super) is_smart: bool,
}

impl PlaySettings {
    pub fn of(play: &Play, variables: &Variables) -> Result<Self> {
        Self::read(play, variables).map_err(|error| {
            match error.is::<muster_inventory::ParseError>() {
                true => error,
                false => {
                    muster_inventory::ParseError(format!("{error:#}\n{}", play.origin.excerpt()))
                        .into()
                }
            }
        })
    }

    fn read(play: &Play, variables: &Variables) -> Result<Self> {
        let vars = play.vars.without_host(&play.scope, &variables.no_host())?;
        let config = variables.inventory().loader().config();
        let scope = Scope { keywords: vec![play.written.clone()], ..Scope::default() };
        let listed = |keyword| {
            let value = Value::from(scope.value(keyword, &vars)?);
            let items: Vec<_> =
                value.one_or_many().iter().flat_map(Value::one_or_many).cloned().collect();
            anyhow::Ok(items)
        };
        let patterns: Vec<_> = listed("hosts")?.iter().map(ToString::to_string).collect();
        let name = scope
            .get("name", &vars)
            .unwrap_or_else(|_| scope.written("name").map(ToString::to_string));
        let written = scope.get::<String>("strategy", &vars)?.or(Self::default_strategy(config));
        let strategy = written.as_deref().map_or(Ok(Strategy::Linear), Strategy::named)?;
        if let Some(name) = written.filter(|name| name.contains("mitogen")) {
            let used = strategy.name();
            let notice = format!("muster needs no Mitogen, so the strategy {name} runs as {used}");
            variables.inventory().loader().warn(notice);
        }
        let gathering =
            config.text("defaults", "gathering", &["ANSIBLE_GATHERING"]).unwrap_or_default();
        let percentage = scope
            .get::<String>("max_fail_percentage", &vars)?
            .map(|text| text.trim_end_matches('%').parse());
        Ok(Self {
            name: name.unwrap_or_else(|| patterns.join(",")),
            patterns,
            order: scope.get("order", &vars)?.unwrap_or_else(|| "inventory".into()),
            serial: listed("serial")?,
            strategy,
            forces_handlers: scope.get("force_handlers", &vars)?,
            max_fail_percentage: percentage.transpose().context("max_fail_percentage")?,
            gathers: scope.get("gather_facts", &vars)?.unwrap_or(gathering != "explicit"),
            is_smart: gathering == "smart",
        })
    }

    pub fn default_strategy(config: &Config) -> Option<String> {
        config.text("defaults", "strategy", &["ANSIBLE_STRATEGY"])
    }

    /// Whether each host goes through the play without waiting for the others.
    pub(super) fn is_free(&self) -> bool {
        self.strategy != Strategy::Linear
    }

    pub fn hosts(&self, inventory: &Inventory, options: &Options) -> Result<Vec<String>> {
        let mut hosts = if self.patterns.is_empty() {
            Vec::new()
        } else {
            inventory.targets(&self.patterns.join(","), options.limit.as_deref())?
        };
        hosts.retain(|host| options.only_hosts.as_ref().is_none_or(|only| only.contains(host)));
        match self.order.as_str() {
            "inventory" => {}
            "reverse_inventory" => hosts.reverse(),
            "sorted" => hosts.sort(),
            "reverse_sorted" => hosts.sort_by(|left, right| right.cmp(left)),
            "shuffle" => Random::System.shuffle(&mut hosts)?,
            other => bail!("Invalid 'order' specified for inventory hosts: {other}"),
        }
        Ok(hosts)
    }

    pub(super) fn batches<'h>(&self, all: &'h [String]) -> Result<Vec<&'h [String]>> {
        let size_of = |written: &Value| {
            let text = written.to_string();
            let percentage = text.strip_suffix('%').map(|number| number.trim().parse::<f64>());
            match percentage {
                Some(parsed) => parsed
                    .map(|percent| ((percent / 100.0 * all.len() as f64) as i64).max(1))
                    .map_err(|error| anyhow!(error)),
                None => written.read_as::<i64>(),
            }
        };
        let mut batches = Vec::new();
        let mut rest = all;
        while !rest.is_empty() {
            let size = self
                .serial
                .get(batches.len())
                .or(self.serial.last())
                .map(size_of)
                .transpose()
                .context("serial")?;
            let size = size.and_then(|size| usize::try_from(size).ok()).filter(|size| *size > 0);
            let (batch, later) = rest.split_at(size.unwrap_or(usize::MAX).min(rest.len()));
            batches.push(batch);
            rest = later;
        }
        Ok(batches)
    }
}
