//! Modules that contact no host.

mod argument_spec;
mod include_vars;
mod inventory;
mod messages;
mod pause;
mod set_fact;

use crate::Spec;

pub(crate) const MODULES: &[&Spec] = &[
    &messages::DEBUG,
    &messages::ASSERT,
    &messages::FAIL,
    &set_fact::SET_FACT,
    &set_fact::SET_STATS,
    &include_vars::INCLUDE_VARS,
    &inventory::ADD_HOST,
    &inventory::GROUP_BY,
    &pause::PAUSE,
    &argument_spec::VALIDATE,
];
