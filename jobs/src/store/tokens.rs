//! Tokens, and the sessions that they open. Each is 256 random bits, so a plain hash keeps it.

use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use aws_lc_rs::digest::{SHA256, digest};
use rusqlite::{OptionalExtension, params};

use super::Store;
use crate::now;

#[derive(Clone)]
pub struct Bearer {
    pub name: String,
    pub read_only: bool,
    /// The hash of the token that was made by hand.
    root: Vec<u8>,
    /// A session's.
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
    pub fn create_token(&self, name: &str, read_only: bool) -> Result<String> {
        ensure!(
            (1..=64).contains(&name.chars().count())
                && name.chars().all(|c| c.is_alphanumeric() || "._-@".contains(c)),
            "a token's name is at most 64 letters, digits and ._-@"
        );
        let secret = new_secret()?;
        let added = self.database().execute(
            "INSERT OR IGNORE INTO tokens (hash, name, read_only, created) VALUES (?, ?, ?, ?)",
            params![hash(&secret), name, read_only, now()],
        )?;
        ensure!(added == 1, "there is a token named {name} already; revoke it first");
        Ok(secret)
    }

    /// Its sessions end too.
    ///
    /// # Errors
    /// If there is none of that name.
    pub fn revoke_token(&self, name: &str) -> Result<()> {
        let deleted = self
            .database()
            .execute("DELETE FROM tokens WHERE name = ? AND parent IS NULL", [name])?;
        ensure!(deleted > 0, "there is no token named {name}");
        Ok(())
    }

    /// Each one's name, whether it is read-only, and when it was made.
    pub fn tokens(&self) -> Result<Vec<(String, bool, i64)>> {
        let database = self.database();
        let mut query = database.prepare(
            "SELECT name, read_only, created FROM tokens WHERE parent IS NULL ORDER BY name",
        )?;
        Ok(query.query_map([], |row| row.try_into())?.collect::<Result<_, _>>()?)
    }

    pub(crate) fn bearer_of(&self, secret: &str) -> Result<Option<Bearer>> {
        let database = self.database();
        let mut query = database.prepare_cached("SELECT name, read_only, coalesce(parent, hash), expires FROM tokens WHERE hash = ? AND (expires IS NULL OR expires > ?)")?;
        let read = |row: &rusqlite::Row<'_>| {
            row.try_into().map(|(name, read_only, root, expires)| Bearer {
                name,
                read_only,
                root,
                expires,
            })
        };
        Ok(query.query_row((hash(secret), now()), read).optional()?)
    }

    /// One session cannot be used to outlast itself.
    pub(crate) fn open_session(&self, bearer: &Bearer, lifetime: Duration) -> Result<String> {
        let (secret, database) = (new_secret()?, self.database());
        let expires = bearer.expires.unwrap_or(i64::MAX).min(now() + lifetime.as_millis() as i64);
        database.execute("DELETE FROM tokens WHERE expires < ?", [now()])?;
        database.execute(
            "INSERT INTO tokens VALUES (?, ?, ?, ?, ?, ?)",
            params![hash(&secret), bearer.root, bearer.name, bearer.read_only, now(), expires],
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
