//! Internal to muster: Jinja as ansible-core has it.
//!
//! A template reads its variables from a [`Scope`]. Every filter, test and lookup is found through
//! the [`registry`]. Nothing here knows of inventory sources, groups or variable layers.
//!
//! minijinja parses templates and runs their statements. Its operators, filters and undefined
//! values differ from Python's, so `rewrite` turns every use of them into a call to one of our
//! helpers, and `bridge` converts values in both directions.

mod bridge;
mod budget;
mod call;
mod dates;
mod evaluate;
mod files;
mod filters;
mod finalize;
mod format;
mod functions;
mod limits;
mod lookups;
mod macro_blocks;
mod methods;
mod operators;
mod outputs;
mod phrase;
mod plugins;
mod predicates;
mod prepare;
mod random;
pub mod registry;
mod render;
mod result_types;
mod rewrite;
mod scope;
mod stack;
mod uses;
mod variadic;
mod version;

pub use evaluate::{condition, evaluate, expression, is_true, propagate_taint, resolve};
pub use files::{FileSyntax, find_file, render_file};
pub use filters::encoding::ENCODED_IN_PATH;
pub use filters::secrets::{hash_password, salt_as_used};
pub use finalize::finalize;
pub use limits::CHAIN_LENGTH;
pub use lookups::files::TASK_FOLDER_VARIABLE;
pub use lookups::loop_items;
pub use random::Random;
pub use result_types::{ResultType, result_types};
pub use scope::{Controller, FetchUrl, Scope, Settings, UrlRequest, Vault, entry_path};
pub use uses::{Use, uses_in_file, uses_in_text};
