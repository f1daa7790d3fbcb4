//! The limit on a cluster command's open connections. Each host keeps one `Connection` for the
//! whole command, and one that was closed to make room opens again when it is next used.

use std::sync::{Arc, Mutex, Weak};

use muster_values::lock;

use super::Connection;
use crate::Capacity;

pub(crate) struct ConnectionLimit {
    capacity: Capacity,
    /// The connections that may be open, with the oldest first.
    open: Mutex<Vec<Weak<Connection>>>,
}

/// While this exists, its connection is not closed to make room for another.
pub struct KeptOpen {
    pub(super) _count: Arc<()>,
}

impl ConnectionLimit {
    pub fn new(capacity: Capacity) -> Self {
        Self { capacity, open: Mutex::default() }
    }

    /// Counts `connection` as open, and closes the oldest idle ones until the rest fit.
    pub(super) async fn admit(&self, connection: &Weak<Connection>) {
        let mut evicted = Vec::new();
        {
            let mut open = lock(&self.open);
            if open.iter().any(|other| other.ptr_eq(connection)) {
                return;
            }
            open.retain(|other| other.strong_count() > 0);
            let files_of = |connection: &Weak<Connection>| {
                connection.upgrade().map_or(0, |connection| connection.settings.open_files())
            };
            let mut count = open.len() + 1;
            let mut files: usize = open.iter().chain([connection]).map(files_of).sum();
            open.retain(|other| {
                if count <= self.capacity.connections && files <= self.capacity.connection_files {
                    return true;
                }
                let Some(other) = other.upgrade() else { return false };
                let Ok(client) = other.release_if_idle() else { return true };
                evicted.extend(client);
                count -= 1;
                files -= other.settings.open_files();
                false
            });
            open.push(connection.clone());
        }
        for client in evicted {
            client.disconnect().await;
        }
    }

    pub(super) fn forget(&self, connection: &Weak<Connection>) {
        lock(&self.open).retain(|other| !other.ptr_eq(connection));
    }
}
