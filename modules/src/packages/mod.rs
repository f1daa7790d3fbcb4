//! Packages, and where they come from.

mod apt;
mod apt_key;
mod apt_repository;
mod deb822_repository;
mod dnf;
mod dpkg;
mod package;
mod pip;
mod yum_repository;

use crate::Spec;

pub(crate) const MODULES: &[&Spec] = &[
    &package::PACKAGE,
    &package::PACKAGE_FACTS,
    &apt::APT,
    &apt_repository::APT_REPOSITORY,
    &deb822_repository::DEB822_REPOSITORY,
    &apt_key::APT_KEY,
    &dpkg::DPKG_SELECTIONS,
    &dnf::DNF,
    &yum_repository::YUM_REPOSITORY,
    &pip::PIP,
];
