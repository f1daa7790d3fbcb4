//! Modules that converge. Each is a file, with its scripts beside it.

mod file;
mod kernel_modules;
mod packages;
mod selinux;
mod service;
mod swap;
mod sysctl;

pub use file::File;
pub use kernel_modules::KernelModules;
pub use packages::{Package, Packages};
pub use selinux::SelinuxPermissive;
pub use service::Service;
pub use swap::SwapOff;
pub use sysctl::Sysctls;
