//! What a command gets from its caller to run the operator's playbook, or to ask the operator.

use std::collections::BTreeSet;

use anyhow::Result;
use futures::future::LocalBoxFuture;

/// A hook runs on the hosts with the given names, and returns the names of those on which it
/// failed.
pub type Hook =
    Box<dyn Fn(Vec<String>) -> LocalBoxFuture<'static, Result<BTreeSet<String>>> + Send + Sync>;

/// Asks a yes-or-no question, and fails unless the answer is yes.
pub type Confirm = fn(&str) -> Result<()>;
