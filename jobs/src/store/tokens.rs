//! Tokens, and the sessions that are opened with them. Each is 256 random bits, so a plain hash is
//! enough to store it safely.

use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use aws_lc_rs::digest::{SHA256, digest};
use rusqlite::{OptionalExtension, params};

use super::Store;
use crate::now;

/// What a token may do. Each level includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    Metrics,
    Read,
    Write,
}

impl Access {
    pub fn new(read_only: bool, metrics_only: bool) -> Self {
        match (read_only, metrics_only) {
            (_, true) => Self::Metrics,
            (true, false) => Self::Read,
            (false, false) => Self::Write,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Metrics => "metrics",
            Self::Read => "read-only",
            Self::Write => "read-write",
        }
    }

    pub(crate) fn is_read_only(self) -> bool {
        self != Self::Write
    }
}

#[derive(Clone)]
pub struct Identity {
    pub name: String,
    pub access: Access,
    /// The hash of the token from `muster token create`. For a session, that is its parent token.
    token_hash: Vec<u8>,
    /// When a session expires. `None` for a token.
    expires: Option<i64>,
}

fn hash(secret: &str) -> Vec<u8> {
    digest(&SHA256, secret.as_bytes()).as_ref().to_vec()
}

fn new_secret() -> Result<String> {
    let mut bytes = [0; 32];
    aws_lc_rs::rand::fill(&mut bytes).map_err(|_| anyhow!("no random numbers"))?;
    Ok(format!("muster_{}", hex::encode(bytes)))
}

impl Store {
    /// # Errors
    /// If the name is taken or malformed.
    pub fn create_token(&self, name: &str, access: Access) -> Result<String> {
        ensure!(
            (1..=64).contains(&name.chars().count())
                && name.chars().all(|c| c.is_alphanumeric() || "._-@".contains(c)),
            "a token's name is at most 64 letters, digits and ._-@"
        );
        let secret = new_secret()?;
        let added = self.database().execute(
            "INSERT OR IGNORE INTO tokens (hash, name, read_only, metrics_only, created) VALUES \
             (?, ?, ?, ?, ?)",
            params![hash(&secret), name, access.is_read_only(), access == Access::Metrics, now()],
        )?;
        ensure!(added == 1, "there is a token named {name} already; revoke it first");
        Ok(secret)
    }

    /// Deletes a token, and with it all of its sessions.
    ///
    /// # Errors
    /// If there is no token of that name.
    pub fn revoke_token(&self, name: &str) -> Result<()> {
        let deleted = self
            .database()
            .execute("DELETE FROM tokens WHERE name = ? AND parent IS NULL", [name])?;
        ensure!(deleted > 0, "there is no token named {name}");
        Ok(())
    }

    /// Each token's name, access level and time of creation.
    pub fn tokens(&self) -> Result<Vec<(String, Access, i64)>> {
        let database = self.database();
        let mut query = database.prepare(
            "SELECT name, read_only, metrics_only, created FROM tokens WHERE parent IS NULL ORDER \
             BY name",
        )?;
        let read = |row: &rusqlite::Row<'_>| {
            let (name, read_only, metrics_only, created) = row.try_into()?;
            Ok((name, Access::new(read_only, metrics_only), created))
        };
        Ok(query.query_map([], read)?.collect::<Result<_, _>>()?)
    }

    pub(crate) fn authenticate(&self, secret: &str) -> Result<Option<Identity>> {
        let database = self.database();
        let mut query = database.prepare_cached(
            "SELECT name, read_only, metrics_only, coalesce(parent, hash), expires FROM tokens
             WHERE hash = ? AND (expires IS NULL OR expires > ?)",
        )?;
        let read = |row: &rusqlite::Row<'_>| {
            let (name, read_only, metrics_only, token_hash, expires) = row.try_into()?;
            Ok(Identity { name, access: Access::new(read_only, metrics_only), token_hash, expires })
        };
        Ok(query.query_row((hash(secret), now()), read).optional()?)
    }

    /// Creates a session and returns its secret. A session that is opened from another session
    /// expires no later than that one.
    pub(crate) fn open_session(&self, identity: &Identity, lifetime: Duration) -> Result<String> {
        let secret = new_secret()?;
        let database = self.database();
        let expires = identity.expires.unwrap_or(i64::MAX).min(now() + lifetime.as_millis() as i64);
        database.execute("DELETE FROM tokens WHERE expires < ?", [now()])?;
        database.execute(
            "INSERT INTO tokens VALUES (?, ?, ?, ?, ?, ?, ?)",
            params![
                hash(&secret),
                identity.token_hash,
                identity.name,
                identity.access.is_read_only(),
                now(),
                expires,
                identity.access == Access::Metrics
            ],
        )?;
        Ok(secret)
    }

    pub(crate) fn close_session(&self, secret: &str) -> Result<()> {
        Ok(self
            .database()
            .execute("DELETE FROM tokens WHERE hash = ? AND parent NOT NULL", [hash(secret)])
            .map(drop)?)
    }
}
