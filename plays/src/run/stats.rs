//! What `set_stats` collects.

use muster_events::Kind;
use muster_runner::Run;
use muster_values::{Map, Value};

#[derive(Default)]
pub(super) struct Stats(indexmap::IndexMap<String, Map>);

impl Stats {
    /// Adds `data` to the stats of `hosts`, or to those of the whole run if `hosts` is empty.
    pub fn add(&mut self, data: &Map, hosts: Vec<&str>, aggregate: bool) {
        for host in if hosts.is_empty() { vec!["_run"] } else { hosts } {
            let host_stats = self.0.entry(host.into()).or_default();
            for (name, value) in data {
                let sum = host_stats
                    .get(name)
                    .filter(|_| aggregate)
                    .map_or_else(|| value.clone(), |known| sum(known, value));
                host_stats.insert(name.clone(), sum);
            }
        }
    }

    pub fn emit(&self, run: &Run) {
        let all: Map =
            self.0.iter().map(|(host, data)| (host.into(), data.clone().into())).collect();
        if let Some(stats) =
            serde_json::to_value(Value::from(all)).ok().filter(|_| !self.0.is_empty())
        {
            run.emit(Kind::StatsCollected { stats });
        }
    }
}

fn sum(known: &Value, more: &Value) -> Value {
    match (known, more) {
        (Value::Int(left), Value::Int(right)) => left.saturating_add(*right).into(),
        (Value::Float(left), Value::Float(right)) => (left + right).into(),
        (Value::List(left), Value::List(right)) => left.iter().chain(right.iter()).collect(),
        _ if known.as_str().and(more.as_str()).is_some() => format!("{known}{more}").into(),
        _ => {
            let mut merged = known.clone();
            merged.merge(more);
            merged
        }
    }
}
