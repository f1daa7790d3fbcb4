//! Internal to muster: inventories and variables.
//!
//! A [`Loader`] holds the settings and vault passwords. With it, [`Inventory::load`] reads hosts
//! and groups, and [`Variables`] gives each host's variables, templated one at a time as they are
//! asked for. Nothing here touches the network.
//!
//! Values come from `muster-values` and templates from `muster-templates`.

mod config;
mod error;
mod extra_vars;
#[cfg(fuzzing)]
pub mod fuzzing;
mod inventory;
mod limits;
mod loader;
mod plugins;
mod search_paths;
mod settings;
mod sources;
pub mod support;
mod templating;
#[cfg(test)]
mod testing;
mod variables;
mod vars_plugins;

pub use config::Config;
pub use error::{ParseError, UsageError};
pub use inventory::{Format, Inventory, Report, Shard};
pub use loader::{Loader, Origin, Source};
pub use muster_templates::{FileSyntax, UrlRequest};
pub use muster_values::log_secrets;
pub use muster_values::paths::{absolute, expand_path, expand_with, sorted_names};
pub use muster_values::secrets::{is_secret_name, mask};
pub use muster_values::text::{
    is_identifier, read_bytes, read_limited, read_text, upper_first, with_likely_cause,
};
pub use muster_values::vault::{
    DEFAULT_VAULT_ID, Decrypted, Keyring, Password, VaultKey, vault_text,
};
pub use muster_values::yaml::{parse_yaml, parse_yaml_map};
pub use muster_values::{
    Encoding, KeyValues, Map, Release, Undefined, Value, bytes_of, did_you_mean, duration, map,
    regex, text_from,
};
pub use variables::{HostVars, Layer, TaskLayers, Variables, VarsUpdate};
