//! `muster etcd add` and `muster etcd remove`.

mod add;
mod admin;
mod core_hosts;
mod endpoints;
mod join;
mod member_certificates;
mod remove;
mod service;
mod uninstall;

pub use self::add::add_etcd_member;
pub(super) use self::add::{AddMember, addresses_of};
pub(super) use self::admin::{EtcdAdmin, Member, check_quorum, warn_if_even};
pub(super) use self::core_hosts::with_core_hosts_locked;
#[cfg(fuzzing)]
pub use self::endpoints::fuzz;
pub(super) use self::endpoints::{Clients, ListChange, edit_api_server_manifest, patch_object};
pub(super) use self::member_certificates::{MemberCertificates, Stage};
pub(super) use self::remove::RemoveMember;
pub use self::remove::remove_etcd_member;
pub(super) use self::service::{Addresses, MemberTemplate, initial_cluster, with_members};
