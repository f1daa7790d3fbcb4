//! Values that do not exist, or whose template failed. Ansible calls both markers.

use std::sync::Arc;

use anyhow::{Error, Result, anyhow};

use super::{Content, Value};

/// An undefined value, which is also the error for using it. It says what was missing.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{}", .0.reason)]
pub struct Undefined(Arc<Missing>);

#[derive(Debug, Default, PartialEq)]
struct Missing {
    reason: String,
    /// The variable or key that was asked for.
    name: Option<String>,
    kind: Kind,
}

#[derive(Debug, Default, PartialEq)]
enum Kind {
    #[default]
    Undefined,
    Blank,
    /// An error that is raised only if the value is used. `default` does not replace it.
    Failure,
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
        let missing = Missing { reason, name: Some(name.into()), kind: Kind::Undefined };
        Self::Undefined(Undefined(Arc::new(missing)))
    }

    /// The result of a false inline `if` with no `else`. It is undefined, but counts as false, as
    /// an empty list and as empty text.
    pub fn blank() -> Self {
        let reason = "an inline `if` is false and has no `else`".into();
        Self::Undefined(Undefined(Arc::new(Missing { reason, name: None, kind: Kind::Blank })))
    }

    /// A value that raises `error` when it is used.
    pub fn marker_for(error: &Error) -> Self {
        let undefined = error.downcast_ref::<Undefined>();
        Self::Undefined(Undefined(Arc::new(Missing {
            reason: format!("{error:#}"),
            name: undefined.and_then(Undefined::name).map(String::from),
            kind: if undefined.is_some() { Kind::Undefined } else { Kind::Failure },
        })))
    }

    pub fn is_blank(&self) -> bool {
        matches!(self, Self::Undefined(missing) if missing.0.kind == Kind::Blank)
    }

    pub fn is_undefined(&self) -> bool {
        matches!(self, Self::Undefined(missing) if missing.0.kind != Kind::Failure)
    }

    /// Whether using the value is an error, because it is undefined or its template failed.
    pub fn is_marker(&self) -> bool {
        matches!(self, Self::Undefined(missing) if missing.0.kind != Kind::Blank)
    }

    #[inline]
    pub fn defined(&self) -> Result<&Self> {
        match self {
            Self::Undefined(missing) if missing.0.kind == Kind::Failure => {
                Err(anyhow!("{missing}"))
            }
            Self::Undefined(missing) => Err(missing.clone().into()),
            value => Ok(value),
        }
    }

    /// Like [`Self::defined`], for every part of a list or dictionary too.
    pub fn wholly_defined(&self) -> Result<&Self> {
        if self.may_have(Content::Unresolved) {
            self.find_leaf(&Self::is_marker).map(Self::defined).transpose()?;
        }
        Ok(self)
    }

    /// Whether Python treats the value as true. Fails for an undefined value, unless it is
    /// [`Self::blank`].
    pub fn truth(&self) -> Result<bool> {
        Ok(!self.is_blank() && self.defined()?.is_true())
    }
}
