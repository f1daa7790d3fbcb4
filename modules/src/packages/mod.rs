//! Packages, and where they come from.

mod apt;
mod apt_key;
mod apt_repository;
mod deb822_repository;
mod dnf;
mod dpkg;
mod dpkg_divert;
mod package;
mod pattern;
mod pip;
mod yum_repository;

use crate::{Call, Spec};

pub(crate) const MODULES: &[&Spec] = &[
    &package::PACKAGE,
    &package::PACKAGE_FACTS,
    &apt::APT,
    &apt_repository::APT_REPOSITORY,
    &deb822_repository::DEB822_REPOSITORY,
    &apt_key::APT_KEY,
    &dpkg::DPKG_SELECTIONS,
    &dpkg_divert::DPKG_DIVERT,
    &dnf::DNF,
    &dnf::DNF5,
    &yum_repository::YUM_REPOSITORY,
    &pip::PIP,
];

/// Warns of each option in `others` that is set and has no effect. In a task that names no package,
/// Ansible stops after the first maintenance action, which is `done`.
fn warn_of_unused(call: &Call<'_>, done: &str, others: &[(&str, bool)]) {
    for (other, _) in others.iter().filter(|(_, is_set)| *is_set) {
        call.warn(format!(
            "as in Ansible, {other} does nothing beside {done}: give it its own task"
        ));
    }
}

#[cfg(fuzzing)]
pub(crate) fn fuzz(text: &str) {
    apt::policy::parse(text);
    apt::policy::parse_origins(text);
    dnf::fuzz(text);
    for line in text.lines() {
        dpkg::parse_package(line);
    }
}
