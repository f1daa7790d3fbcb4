//! Errors whose words playbooks test for.

/// An error that has Ansible's words, because playbooks compare a failure's `msg` with them. The
/// name of the filter or lookup is not put before it.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Phrase(pub String);

/// Makes a [`Phrase`] from the arguments of `format!`.
macro_rules! phrase {
    ($($format:tt)*) => {
        anyhow::Error::new($crate::phrase::Phrase(format!($($format)*)))
    };
}

pub(crate) use phrase;
