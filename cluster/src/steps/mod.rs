//! The steps that commands are made of, one in each file.

mod apply_blueprint;
mod issue_credential;
mod restart_containerd;

pub use self::apply_blueprint::{apply_blueprint, apply_step};
pub use self::issue_credential::issue_credential;
