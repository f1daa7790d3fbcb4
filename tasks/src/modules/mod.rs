//! Modules that converge. Each is a file, with its scripts beside it.

mod directory;
mod file;
mod guarded;
mod kernel_modules;
mod packages;
mod selinux;
mod service;
mod swap;
mod sysctl;

pub use directory::Directory;
pub use file::{File, ended};
pub use guarded::Guarded;
pub use kernel_modules::KernelModules;
pub use packages::{Package, Packages};
pub use selinux::SelinuxPermissive;
pub use service::Service;
pub use swap::SwapOff;
pub use sysctl::{SharedSysctlFile, Sysctls};
