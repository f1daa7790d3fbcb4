//! Sessions against a scripted API and scripted hosts: their locks, and their cleaning up.

mod interruption;
mod locks;

use std::time::Duration;

use super::Access;
use crate::testing::Reply;

fn access() -> Access {
    Access { kubeconfig: None, lock_timeout: Duration::from_secs(5) }
}

/// The replies of a host that can be claimed and changed.
fn worker_replies() -> Vec<Reply> {
    vec![
        Reply::to("claim", &["CLAIM=", "TAKE='yes'"]),
        Reply::to("release the claim", &["CLAIM=", "TAKE=''"]),
        Reply::to("change", &["change"]),
    ]
}
