//! The connections of a playbook's run, where tasks change user and several may run on one host at
//! once.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use futures::future::join_all;
use muster_tasks::Gate;
use muster_values::lock;

use super::login_watch::{ChangeCount, LoginWatch};
use super::{Connection, ConnectionSettings};
use crate::Capacity;

/// Each shell may use two sessions, and sshd allows ten on a login.
const SHELLS_PER_LOGIN: usize = 4;

pub struct Pool {
    gate: Gate,
    capacity: Capacity,
    changes: ChangeCount,
    open: Mutex<OpenConnections>,
}

#[derive(Default)]
struct OpenConnections {
    by_machine: HashMap<String, Vec<Entry>>,
    /// How many entries there are in all, and how many files they hold.
    count: usize,
    files: usize,
    /// How many leases there have been, and how many there had been when this batch of hosts began.
    leases: u64,
    leases_before_batch: u64,
}

struct Entry {
    connection: Arc<Connection>,
    last_lease: u64,
}

impl Entry {
    fn is_idle(&self) -> bool {
        Arc::strong_count(&self.connection) == 1
    }
}

impl Pool {
    pub fn new(gate: Gate, capacity: Capacity) -> Self {
        Self { gate, capacity, changes: ChangeCount::default(), open: Mutex::default() }
    }

    /// The connections that are open now become the first to be closed when room is needed.
    pub fn begin_batch(&self) {
        let mut open = lock(&self.open);
        open.leases_before_batch = open.leases;
    }

    /// Returns a connection for the caller's exclusive use until it is dropped. It opens on first
    /// use.
    pub async fn lease(&self, settings: ConnectionSettings) -> Arc<Connection> {
        let (connection, surplus) = {
            let mut open = lock(&self.open);
            let connection = self.reuse_or_add(&mut open, settings);
            (connection, open.take_surplus(self.capacity))
        };
        for evicted in surplus {
            evicted.await_acknowledgement().await;
            // A login that another user's shell shares must stay.
            if Arc::strong_count(&evicted.client) == 1 {
                evicted.close().await;
            }
        }
        connection
    }

    fn reuse_or_add(
        &self,
        open: &mut OpenConnections,
        settings: ConnectionSettings,
    ) -> Arc<Connection> {
        open.leases += 1;
        let machine = settings.machine_key();
        let entries = open.by_machine.entry(machine.clone()).or_default();
        let same_login = |entry: &Entry| entry.connection.settings.has_same_login(&settings);
        let is_free = |entry: &Entry| entry.is_idle() && same_login(entry);
        let same_user = |entry: &Entry| entry.connection.settings.has_same_user(&settings);
        if let Some(entry) = entries.iter_mut().find(|entry| is_free(entry) && same_user(entry)) {
            entry.last_lease = open.leases;
            entry.connection.login_watch.iter().for_each(LoginWatch::begin_task);
            return entry.connection.clone();
        }
        let has_room = |entry: &&Entry| {
            Arc::strong_count(&entry.connection.client) < SHELLS_PER_LOGIN && same_login(entry)
        };
        let client = match entries.iter().find(has_room) {
            Some(entry) => entry.connection.client.clone(),
            None => {
                let replaced = entries.iter().position(is_free);
                let replaced = replaced.and_then(|index| open.remove(&machine, index));
                replaced.map(|connection| connection.client.clone()).unwrap_or_default()
            }
        };
        let login_watch = Some(LoginWatch::new(self.changes.clone()));
        let connection = Connection { client, login_watch, ..Connection::new(settings, self.gate) };
        open.add(machine, Arc::new(connection))
    }

    /// Ends the idle shells of become users other than root on that host, since `usermod` and
    /// `userdel` refuse a user who has a process.
    pub async fn end_become_shells(&self, settings: &ConnectionSettings) {
        let is_other_user = |connection: &Connection| {
            connection
                .settings
                .escalation
                .as_ref()
                .is_some_and(|escalation| escalation.user != "root")
        };
        let idle: Vec<_> =
            (lock(&self.open).by_machine.get(&settings.machine_key()).into_iter().flatten())
                .filter(|entry| entry.is_idle() && is_other_user(&entry.connection))
                .map(|entry| entry.connection.clone())
                .collect();
        join_all(idle.iter().map(|connection| connection.end_shell())).await;
    }

    /// Logs out, so that the next task gets a new login with the user's new groups.
    pub async fn reset(&self, settings: &ConnectionSettings) {
        let connections = lock(&self.open).remove_machine(&settings.machine_key());
        close_idle(connections).await;
    }

    pub async fn close(&self) {
        let all = std::mem::take(&mut *lock(&self.open)).by_machine.into_values();
        let connections = |entries: Vec<Entry>| entries.into_iter().map(|entry| entry.connection);
        join_all(all.map(|entries| close_idle(connections(entries).collect()))).await;
    }
}

impl OpenConnections {
    fn add(&mut self, machine: String, connection: Arc<Connection>) -> Arc<Connection> {
        self.count += 1;
        self.files += connection.settings.open_files();
        let entry = Entry { connection: connection.clone(), last_lease: self.leases };
        self.by_machine.entry(machine).or_default().push(entry);
        connection
    }

    fn remove(&mut self, machine: &str, index: usize) -> Option<Arc<Connection>> {
        let entries = self.by_machine.get_mut(machine).filter(|entries| index < entries.len())?;
        let connection = entries.remove(index).connection;
        if entries.is_empty() {
            self.by_machine.remove(machine);
        }
        self.count -= 1;
        self.files -= connection.settings.open_files();
        Some(connection)
    }

    fn remove_machine(&mut self, machine: &str) -> Vec<Arc<Connection>> {
        std::iter::from_fn(|| self.remove(machine, 0)).collect()
    }

    /// Removes idle connections until the rest fit.
    fn take_surplus(&mut self, capacity: Capacity) -> Vec<Arc<Connection>> {
        let mut surplus = Vec::new();
        while self.count > capacity.connections || self.files > capacity.connection_files {
            let Some((machine, index)) = self.least_useful() else { break };
            surplus.extend(self.remove(&machine, index));
        }
        surplus
    }

    /// Picks the connection to close: an idle one of an earlier batch, or else the idle one that
    /// was leased last. Each task takes the hosts in the same order, so that one is needed again
    /// after all the others.
    fn least_useful(&self) -> Option<(String, usize)> {
        let entries = self.by_machine.iter().flat_map(|(machine, entries)| {
            entries.iter().enumerate().map(move |(index, entry)| (machine, index, entry))
        });
        let idle = entries.filter(|(_, _, entry)| entry.is_idle());
        let (machine, index, _) = idle.max_by_key(|(_, _, entry)| {
            (entry.last_lease <= self.leases_before_batch, entry.last_lease)
        })?;
        Some((machine.clone(), index))
    }
}

/// Closes the connections if all are idle. If one is in use, they are only dropped, since the
/// others may share its login.
async fn close_idle(connections: Vec<Arc<Connection>>) {
    if connections.iter().all(|connection| Arc::strong_count(connection) == 1) {
        join_all(connections.iter().map(|connection| connection.await_acknowledgement())).await;
        join_all(connections.iter().map(|connection| connection.close())).await;
    }
}
