//! The failures for which Ansible's commands have an exit code of their own.

/// Flags or settings that cannot be used as given.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct UsageError(pub String);

/// A variables file that cannot be parsed.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ParseError(pub String);

impl ParseError {
    pub fn wrap(error: anyhow::Error) -> anyhow::Error {
        Self(format!("{error:#}")).into()
    }
}
