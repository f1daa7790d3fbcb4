//! Values that do not exist.

use std::sync::Arc;

use anyhow::Result;

use super::Value;

/// An undefined value, which is also the error for using it. It says what was missing.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{}", .0.reason)]
pub struct Undefined(Arc<Missing>);

#[derive(Debug, Default, PartialEq)]
struct Missing {
    reason: String,
    /// The variable or key that was asked for.
    name: Option<String>,
    is_blank: bool,
}

impl Undefined {
    pub fn new(reason: impl Into<String>) -> Self {
        Self(Arc::new(Missing { reason: reason.into(), ..Missing::default() }))
    }

    pub fn name(&self) -> Option<&str> {
        self.0.name.as_deref()
    }
}

impl Value {
    pub fn undefined(reason: impl Into<String>) -> Self {
        Self::Undefined(Undefined::new(reason))
    }

    pub fn undefined_name(name: impl Into<String>, reason: String) -> Self {
        let missing = Missing { reason, name: Some(name.into()), is_blank: false };
        Self::Undefined(Undefined(Arc::new(missing)))
    }

    /// The result of a false inline `if` with no `else`. It is undefined, but counts as false, as
    /// an empty list and as empty text.
    pub fn blank() -> Self {
        let reason = "an inline `if` is false and has no `else`".into();
        Self::Undefined(Undefined(Arc::new(Missing { reason, name: None, is_blank: true })))
    }

    pub fn is_blank(&self) -> bool {
        matches!(self, Self::Undefined(missing) if missing.0.is_blank)
    }

    pub fn is_undefined(&self) -> bool {
        matches!(self, Self::Undefined(_))
    }

    #[inline]
    pub fn defined(&self) -> Result<&Self> {
        match self {
            Self::Undefined(missing) => Err(missing.clone().into()),
            value => Ok(value),
        }
    }

    /// Whether Python treats the value as true. Fails for an undefined value, unless it is
    /// [`Self::blank`].
    pub fn truth(&self) -> Result<bool> {
        Ok(!self.is_blank() && self.defined()?.is_true())
    }
}
