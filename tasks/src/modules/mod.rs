//! Modules that converge. Each is a file, with its scripts beside it.

mod directory;
mod file;
mod guarded;
mod kernel_modules;
mod package_files;
mod packages;
mod selinux;
mod service;
mod swap;
mod sysctl;
mod sysctl_files;

pub use directory::Directory;
pub use file::{File, TURNED_OFF, with_final_newline};
pub use guarded::Guarded;
pub use kernel_modules::KernelModules;
pub use package_files::PackageFiles;
pub use packages::{Package, Packages};
pub use selinux::SelinuxPermissive;
pub use service::Service;
pub use swap::SwapOff;
pub use sysctl::{SharedSysctlFile, Sysctls};
pub use sysctl_files::SysctlOverrides;
