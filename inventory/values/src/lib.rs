//! Internal to muster: values, YAML 1.1, JSON, vault and the reading of text.
//!
//! A [`Value`] is what a variable holds. Nothing here evaluates a template or knows of hosts.

mod bytes;
mod duration;
mod encoding;
mod key_values;
pub mod limits;
mod lock;
pub mod log_secrets;
pub mod paths;
pub mod program;
pub mod regex;
mod release;
pub mod secrets;
mod suggest;
#[cfg(test)]
mod testing;
pub mod text;
mod value;
pub mod vault;
pub mod yaml;

pub use bytes::{bytes_of, text_from};
pub use duration::duration;
pub use encoding::Encoding;
pub use key_values::KeyValues;
pub use lock::lock;
pub use release::{FirstFoundFolder, Release};
pub use suggest::did_you_mean;
pub use value::{
    Content, LazyMap, Map, OMIT_PREFIX, Undefined, Value, json, list_contains, literal, merge,
    print,
};
