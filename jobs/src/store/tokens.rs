//! Tokens, and the sessions that are opened with them. Each is 256 random bits, so a plain hash is
//! enough to store it safely.

use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use aws_lc_rs::digest::{SHA256, digest};
use rusqlite::{OptionalExtension, Row, params};

use super::{Store, from_json};
use crate::now;
use crate::rights::Rights;

#[derive(Clone)]
pub struct Identity {
    pub name: String,
    pub rights: Rights,
    pub created: i64,
    pub expires: Option<i64>,
    /// The hash of the token from `muster token create`. For a session, that is its parent token.
    token_hash: Vec<u8>,
}

impl Identity {
    fn read(row: &Row<'_>) -> rusqlite::Result<Self> {
        let rights = Rights {
            is_metrics_only: row.get("metrics_only")?,
            may_launch: !row.get::<_, bool>("read_only")?,
            may_approve: row.get("may_approve")?,
            jobs: from_json(row, "jobs")?,
        };
        let parent: Option<Vec<u8>> = row.get("parent")?;
        Ok(Self {
            name: row.get("name")?,
            rights,
            created: row.get("created")?,
            expires: row.get("expires")?,
            token_hash: parent.unwrap_or(row.get("hash")?),
        })
    }
}

fn hash(secret: &str) -> Vec<u8> {
    digest(&SHA256, secret.as_bytes()).as_ref().to_vec()
}

fn time_after(lifetime: Duration) -> i64 {
    now().saturating_add(lifetime.as_millis().try_into().unwrap_or(i64::MAX))
}

impl Store {
    /// # Errors
    /// If the name is taken or malformed.
    pub fn create_token(
        &self,
        name: &str,
        rights: &Rights,
        lifetime: Option<Duration>,
    ) -> Result<String> {
        ensure!(
            (1..=64).contains(&name.chars().count())
                && name.chars().all(|c| c.is_alphanumeric() || "._-@".contains(c)),
            "a token's name is at most 64 letters, digits and ._-@"
        );
        self.add_token(name, rights, lifetime.map(time_after), None)
    }

    /// Returns the new secret.
    fn add_token(
        &self,
        name: &str,
        rights: &Rights,
        expires: Option<i64>,
        parent: Option<&[u8]>,
    ) -> Result<String> {
        let mut bytes = [0; 32];
        aws_lc_rs::rand::fill(&mut bytes).map_err(|_| anyhow!("no random numbers"))?;
        let secret = format!("muster_{}", hex::encode(bytes));
        let Rights { is_metrics_only, may_launch, may_approve, jobs } = rights;
        let jobs = serde_json::json!(jobs);
        let added = self.database().execute(
            "INSERT OR IGNORE INTO tokens (hash, parent, name, read_only, metrics_only, \
             may_approve, jobs, created, expires) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
            params![
                hash(&secret),
                parent,
                name,
                !may_launch,
                is_metrics_only,
                may_approve,
                jobs,
                now(),
                expires
            ],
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

    /// Every token, also those that have expired.
    pub fn tokens(&self) -> Result<Vec<Identity>> {
        let database = self.database();
        let mut query =
            database.prepare("SELECT * FROM tokens WHERE parent IS NULL ORDER BY name")?;
        Ok(query.query_map([], Identity::read)?.collect::<Result<_, _>>()?)
    }

    pub(crate) fn authenticate(&self, secret: &str) -> Result<Option<Identity>> {
        let database = self.database();
        let mut query = database.prepare_cached(
            "SELECT * FROM tokens WHERE hash = ? AND (expires IS NULL OR expires > ?)",
        )?;
        Ok(query.query_row((hash(secret), now()), Identity::read).optional()?)
    }

    /// Creates a session and returns its secret. It expires no later than what it is opened with.
    pub(crate) fn open_session(&self, identity: &Identity, lifetime: Duration) -> Result<String> {
        let expires = identity.expires.unwrap_or(i64::MAX).min(time_after(lifetime));
        self.database()
            .execute("DELETE FROM tokens WHERE expires < ? AND parent NOT NULL", [now()])?;
        self.add_token(&identity.name, &identity.rights, Some(expires), Some(&identity.token_hash))
    }

    pub(crate) fn close_session(&self, secret: &str) -> Result<()> {
        Ok(self
            .database()
            .execute("DELETE FROM tokens WHERE hash = ? AND parent NOT NULL", [hash(secret)])
            .map(drop)?)
    }
}
