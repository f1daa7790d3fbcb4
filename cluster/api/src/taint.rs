//! A Node's taint.

use std::fmt;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::names::check_label;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Taint {
    pub key: String,
    pub value: String,
    pub effect: String,
}

impl Taint {
    /// The key and effect, which identify a taint: a Node has at most one taint for each such pair.
    pub fn key_and_effect(&self) -> String {
        format!("{}:{}", self.key, self.effect)
    }

    /// Parses `key=value:Effect` or `key:Effect`.
    pub fn parse(text: &str) -> Result<Self> {
        let (pair, effect) =
            text.rsplit_once(':').with_context(|| format!("'{text}' is not key=value:Effect"))?;
        ensure!(
            matches!(effect, "NoSchedule" | "PreferNoSchedule" | "NoExecute"),
            "the effect of '{text}' must be NoSchedule, PreferNoSchedule or NoExecute"
        );
        let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
        check_label(key, value)?;
        Ok(Self { key: key.into(), value: value.into(), effect: effect.into() })
    }
}

impl fmt::Display for Taint {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let separator = if self.value.is_empty() { "" } else { "=" };
        write!(formatter, "{}{separator}{}:{}", self.key, self.value, self.effect)
    }
}
