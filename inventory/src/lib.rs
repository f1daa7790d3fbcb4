//! Internal to muster: values, YAML, vault, templates, inventories and variables.
//!
//! A [`Loader`] holds the settings and vault passwords. With it, [`Inventory::load`] reads hosts and
//! groups, and [`Variables`] gives each host's variables, templated one at a time as they are asked
//! for. Nothing here touches the network.

mod config;
mod error;
mod extra_vars;
mod inventory;
mod limits;
mod loader;
mod program;
mod regex;
mod settings;
mod sources;
mod template;
#[cfg(test)]
mod testing;
mod text;
mod value;
mod variables;
mod vault;
mod yaml;

pub use config::{Config, expand_path};
pub use error::{ParseError, UsageError};
pub use inventory::{Format, Inventory, Report};
pub use loader::Loader;
pub use text::{read_bytes, read_limited, read_text, upper_first};
pub use value::{LazyMap, Map, Undefined, Value};
pub use variables::{HostVars, Variables};
pub use vault::{DEFAULT_VAULT_ID, Decrypted, Keyring, Password, VaultKey, vault_text};
pub use yaml::{Node, parse_yaml, parse_yaml_map};
