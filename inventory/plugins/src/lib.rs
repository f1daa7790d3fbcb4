//! Internal to muster: Ansible's Python plugins, run in helper processes.
//!
//! [`Plugins`] knows a project's plugin folders, and finds a [`Plugin`] by its name. The first
//! [`Call`] starts one Python with the installed ansible-core, from which each helper is forked. A
//! helper serves one call at a time, and is used again afterwards. Its source is in `python/`.

mod call;
mod defined_names;
mod helper;
mod installation;
mod plugin;
mod plugins;
mod pool;
mod server;
mod wire;

pub use call::{Call, Caller, Message, Refusal, Request, Step, Stream, TaskRules};
pub use helper::Helper;
pub use installation::{Installation, PYTHON_VARIABLE, install_advice, playbook_python};
pub use plugin::{Kind, Plugin, python_files};
pub use plugins::{Plugins, Setup};
#[cfg(fuzzing)]
pub use wire::fuzz;
