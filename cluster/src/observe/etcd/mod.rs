//! etcd's members, and the CA that they trust.

mod instance;
mod member;
mod members;

pub use self::instance::Instance;
pub use self::member::{Etcd, Signer, check_health, examine_instance};
pub use self::members::{
    etcdctl_script, has_events_service, members, members_by_instance, own_client_urls,
};
