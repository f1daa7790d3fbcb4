//! The flags of the commands that join workers.

use anyhow::{Context, Result};
use muster_cluster::{Access, Fleet, ScaleOptions};

use super::session::{BootArgs, seconds};

#[derive(clap::Args)]
pub struct JoinArgs {
    /// Copy the binaries from this worker instead of downloading them; in a direct join, copy its
    /// settings too
    #[arg(long, value_name = "HOST")]
    from_node: Option<String>,
    #[command(flatten)]
    boot: BootArgs,
    /// How long a joined worker may take to become Ready
    #[arg(long, value_name = "SECONDS", default_value_t = 300)]
    ready_timeout: u32,
}

impl JoinArgs {
    /// The options for joining, with defaults for the flags that only `scale` has.
    pub fn options(&self, access: Access, fleet: &Fleet) -> Result<ScaleOptions> {
        fleet.check_named(self.from_node.as_slice()).context("--from-node")?;
        Ok(ScaleOptions {
            access,
            boot_timeout: self.boot.timeout(),
            ready_timeout: seconds(self.ready_timeout),
            new_only: false,
            fix_drift: None,
            from_node: self.from_node.clone(),
            rejoin: Vec::new(),
            pre_join: None,
            post_join: None,
        })
    }
}
