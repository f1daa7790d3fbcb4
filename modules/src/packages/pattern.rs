//! Package names and versions that may hold shell wildcards.

use anyhow::Result;
use muster_inventory::regex::{self, Regex};

pub(super) enum Pattern {
    Literal(String),
    Wildcard(Regex),
}

pub(super) fn has_wildcard(text: &str) -> bool {
    text.contains(['*', '?', '['])
}

impl Pattern {
    pub fn new(text: &str) -> Result<Self> {
        Ok(if has_wildcard(text) {
            Self::Wildcard(regex::wildcard(text)?)
        } else {
            Self::Literal(text.into())
        })
    }

    pub fn matches(&self, text: &str) -> bool {
        match self {
            Self::Literal(literal) => literal == text,
            Self::Wildcard(pattern) => regex::matches_start(pattern, text).unwrap_or(false),
        }
    }
}
