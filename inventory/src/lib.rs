//! Internal to muster: values, YAML, vault, templates, inventories and variables.
//!
//! A [`Loader`] holds the settings and vault passwords. With it, [`Inventory::load`] reads hosts
//! and groups, and [`Variables`] gives each host's variables, templated one at a time as they are
//! asked for. Nothing here touches the network.

mod bytes;
mod config;
mod duration;
mod error;
mod extra_vars;
#[cfg(fuzzing)]
pub mod fuzzing;
mod inventory;
mod key_values;
mod limits;
mod loader;
mod program;
mod python;
pub mod regex;
mod search_paths;
mod secrets;
mod settings;
mod sources;
mod suggest;
pub mod support;
mod template;
#[cfg(test)]
mod testing;
mod text;
mod value;
mod variables;
mod vars_plugins;
mod vault;
mod yaml;

pub use bytes::{bytes_of, text_from};
pub use config::{Config, expand_path, expand_with};
pub use duration::duration;
pub use error::{ParseError, UsageError};
pub use inventory::vars_files::sorted_names;
pub use inventory::{Format, Inventory, Report, Shard};
pub use key_values::KeyValues;
pub use loader::{Loader, Origin, Source, UrlRequest};
pub use python::{PYTHON_VARIABLE, playbook_python, python_candidates};
pub use secrets::{MASK, is_secret_name, mask};
pub use sources::absolute;
pub use suggest::did_you_mean;
pub use template::{
    FileSyntax, Random, Replacement, Use, has_tags, hash_password, template_names, uses_in_file,
    uses_in_text,
};
pub use text::{
    decode, is_identifier, is_utf16, read_bytes, read_limited, read_text, upper_first,
    with_likely_cause,
};
pub use value::{LazyMap, Map, Undefined, Value};
pub use variables::{HostVars, Layer, TaskLayers, Variables, VarsUpdate};
pub use vars_plugins::active_vars_plugins;
pub use vault::{DEFAULT_VAULT_ID, Decrypted, Keyring, Password, VaultKey, vault_text};
pub use yaml::{Node, parse_yaml, parse_yaml_map};
