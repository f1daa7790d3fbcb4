//! What the inventory asks of an OpenYurt node.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use muster_cluster_api::{Node, Version, is_dns_name};
use muster_inventory::HostVars;

use crate::settings::Read;

pub const IS_EDGE: &str = "openyurt.io/is-edge-worker";
pub const POOL: &str = "apps.openyurt.io/nodepool";
/// yurt-manager copies this label to [`POOL`] at every write.
pub const DESIRED_POOL: &str = "apps.openyurt.io/desired-nodepool";
pub const AUTONOMY: &str = "node.openyurt.io/autonomy-duration";
/// The only autonomy annotation before OpenYurt 1.6. It means autonomy with no time limit, and
/// overrides [`AUTONOMY`].
pub const OLD_AUTONOMY: &str = "node.beta.openyurt.io/autonomy";

pub struct Role {
    pub is_edge: bool,
    pub pool: Option<String>,
    autonomy: Option<String>,
}

/// Whether Go would parse `text` as a duration, such as `0`, `90s` or `1h30m`.
fn is_duration(text: &str) -> bool {
    let mut rest = text.strip_prefix(['-', '+']).unwrap_or(text);
    if rest == "0" || rest.is_empty() {
        return !rest.is_empty();
    }
    while !rest.is_empty() {
        let after = rest.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
        let is_number =
            rest.strip_suffix(after).is_some_and(|number| number.parse::<f64>().is_ok());
        match ["ns", "us", "µs", "ms", "s", "m", "h"]
            .iter()
            .find_map(|unit| after.strip_prefix(unit))
        {
            Some(next) if is_number => rest = next,
            _ => return false,
        }
    }
    true
}

impl Role {
    /// The role is that of an edge node, unless `muster_node_type` is `cloud`.
    pub fn read(vars: &HostVars) -> Result<Self> {
        let kind = vars.filled("muster_node_type")?.unwrap_or("edge".into());
        ensure!(
            kind == "edge" || kind == "cloud",
            "{} is '{kind}'; use edge or cloud",
            vars.name_with_origin("muster_node_type")
        );
        let pool = vars.parsed("muster_nodepool", |name| {
            ensure!(is_dns_name(name) && name.len() < 64, "'{name}' cannot name a NodePool");
            Ok(name.to_owned())
        })?;
        let autonomy = vars.parsed("muster_autonomy", |text| {
            ensure!(
                is_duration(text),
                "'{text}' is not a duration such as 90s or 1h30m, or 0 for ever"
            );
            ensure!(kind == "edge", "only an edge node has autonomy");
            Ok(text.to_owned())
        })?;
        Ok(Self { is_edge: kind == "edge", pool, autonomy })
    }

    pub fn mode(&self) -> &'static str {
        if self.is_edge { "edge" } else { "cloud" }
    }

    /// Returns the role's labels that `node` lacks, or has with another value.
    pub fn labels(&self, node: Option<&Node>) -> BTreeMap<&'static str, String> {
        let all = [(IS_EDGE, Some(self.is_edge.to_string())), (POOL, self.pool.clone())];
        let differs = |(key, value): &(&str, String)| {
            node.is_none_or(|node| node.labels.get(*key) != Some(value))
        };
        all.into_iter().filter_map(|(key, value)| Some((key, value?))).filter(differs).collect()
    }

    /// Returns the role's annotations that differ on `node`. `None` marks one that must be removed.
    pub fn annotations(
        &self,
        hub: Version,
        node: Option<&Node>,
    ) -> Result<BTreeMap<&'static str, Option<String>>> {
        let mut all = match &self.autonomy {
            None => BTreeMap::new(),
            Some(duration) if hub >= Version(1, 6, 0) => {
                [(AUTONOMY, Some(duration.clone())), (OLD_AUTONOMY, None)].into()
            }
            Some(duration) => {
                let forever: Option<String> = (duration == "0").then(|| "true".into());
                let forever = forever
                    .with_context(|| format!("OpenYurt {hub} knows no autonomy but 0, for ever"))?;
                [(OLD_AUTONOMY, Some(forever))].into()
            }
        };
        all.retain(|key, value| node.and_then(|node| node.annotations.get(*key)) != value.as_ref());
        Ok(all)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn durations_follow_go_syntax() {
        for (texts, is_valid) in [
            (&["0", "90s", "1h30m", "1.5h", "-1s", "300ms"][..], true),
            (&["", "90", "1d", "h", "1h30", "1..s", "-"], false),
        ] {
            texts.iter().for_each(|text| assert_eq!(super::is_duration(text), is_valid, "{text}"));
        }
    }
}
