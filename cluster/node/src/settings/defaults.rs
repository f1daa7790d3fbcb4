//! muster's defaults for the variables that an inventory may leave out.

use std::sync::LazyLock;

use anyhow::{Result, anyhow};
use muster_inventory::{HostVars, Map, parse_yaml_map};

static DEFAULTS: LazyLock<Result<Map, String>> = LazyLock::new(|| {
    parse_yaml_map(include_str!("defaults.yml"), "muster's defaults")
        .map_err(|error| error.to_string())
});

pub fn with_defaults(vars: &HostVars) -> Result<HostVars> {
    Ok(vars.with_defaults(DEFAULTS.clone().map_err(|error| anyhow!(error))?))
}
