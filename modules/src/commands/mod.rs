//! Running the playbook's own commands.

mod command;
mod jobs;
mod script;
mod shell_executable;
mod terminal;

pub(crate) use self::jobs::in_foreground;
use crate::Spec;

pub(crate) const MODULES: &[&Spec] =
    &[&command::COMMAND, &command::SHELL, &command::RAW, &script::SCRIPT, &jobs::ASYNC_STATUS];
