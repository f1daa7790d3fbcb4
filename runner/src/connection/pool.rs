//! The connections of a playbook's run, where tasks change user and several may meet on one host.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use futures::future::join_all;
use muster_tasks::Gate;

use super::login_watch::{ChangeCount, LoginWatch};
use super::{Connection, ConnectionSettings};
use crate::lock;

/// Each may use two sessions, and sshd allows ten on a login.
const SHELLS_PER_LOGIN: usize = 4;

pub struct Pool {
    gate: Gate,
    changes: ChangeCount,
    by_place: Mutex<HashMap<String, Vec<Arc<Connection>>>>,
}

impl Pool {
    pub fn new(gate: Gate) -> Self {
        Self { gate, changes: ChangeCount::default(), by_place: Mutex::default() }
    }

    /// A connection that nobody else has until it is dropped. It opens on first use.
    pub fn lease(&self, settings: ConnectionSettings) -> Arc<Connection> {
        let mut by_place = lock(&self.by_place);
        let all = by_place.entry(settings.place()).or_default();
        let same_login = |known: &Arc<Connection>| known.settings.has_login_of(&settings);
        let is_idle = |known: &Arc<Connection>| same_login(known) && Arc::strong_count(known) == 1;
        if let Some(idle) =
            all.iter().find(|known| is_idle(known) && known.settings.has_user_of(&settings))
        {
            idle.login_watch.iter().for_each(LoginWatch::begin_task);
            return idle.clone();
        }
        let has_room = |known: &&Arc<Connection>| {
            same_login(known) && Arc::strong_count(&known.client) < SHELLS_PER_LOGIN
        };
        let client = match all.iter().find(has_room) {
            Some(known) => known.client.clone(),
            None => all
                .iter()
                .position(is_idle)
                .map(|index| all.remove(index).client.clone())
                .unwrap_or_default(),
        };
        let login_watch = Some(LoginWatch::new(self.changes.clone()));
        let connection = Connection { client, login_watch, ..Connection::new(settings, self.gate) };
        all.push_mut(Arc::new(connection)).clone()
    }

    /// Ends the idle shells of become users other than root on that host, since `usermod` and `userdel` refuse a user
    /// who has a process.
    pub async fn end_become_shells(&self, settings: &ConnectionSettings) {
        let is_other_user = |known: &Connection| {
            known.settings.escalation.as_ref().is_some_and(|escalation| escalation.user != "root")
        };
        let idle: Vec<_> = (lock(&self.by_place).get(&settings.place()).into_iter().flatten())
            .filter(|known| Arc::strong_count(known) == 1 && is_other_user(known))
            .cloned()
            .collect();
        join_all(idle.iter().map(|known| known.end_shell())).await;
    }

    /// Logs out, so that the next task gets a new login with the user's new groups.
    pub async fn reset(&self, settings: &ConnectionSettings) {
        let known = lock(&self.by_place).remove(&settings.place());
        close_idle(known.unwrap_or_default()).await;
    }

    pub async fn close(&self) {
        let all = std::mem::take(&mut *lock(&self.by_place));
        join_all(all.into_values().map(close_idle)).await;
    }
}

/// If one is at work they are all only forgotten, since they may share its login.
async fn close_idle(connections: Vec<Arc<Connection>>) {
    if connections.iter().all(|connection| Arc::strong_count(connection) == 1) {
        join_all(connections.iter().map(|connection| connection.close())).await;
    }
}
