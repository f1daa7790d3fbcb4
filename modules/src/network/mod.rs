//! Modules that reach beyond the host.

mod controller;
mod curl;
mod get_url;
mod git;
mod http;
mod synchronize;
mod tunnel;
mod uri;
mod wait_for;

pub use controller::fetch_on_controller;
pub(crate) use http::{download, read_url};

use crate::Spec;

pub(crate) const MODULES: &[&Spec] =
    &[&get_url::GET_URL, &uri::URI, &git::GIT, &synchronize::SYNCHRONIZE, &wait_for::WAIT_FOR];
