//! Logging in: key files, the agent, then a password.

use std::path::Path;
use std::sync::Arc;

use russh::client::{AuthResult, Handle, KeyboardInteractiveAuthResponse};
use russh::keys::agent::AgentIdentity;
use russh::keys::agent::client::AgentClient;
use russh::keys::{self, HashAlg, PrivateKey, PrivateKeyWithHashAlg, PublicKey};
use secrecy::ExposeSecret;
use tokio::net::UnixStream;

use super::host_key::Verifier;
use super::{Failure, Options};

struct Login<'a> {
    handle: &'a mut Handle<Verifier>,
    options: &'a Options,
    /// What was tried, for the message if nothing works.
    notes: Vec<String>,
}

/// A password goes only to a `trusted` host, as in OpenSSH, and only once.
pub async fn log_in(
    handle: &mut Handle<Verifier>,
    options: &Options,
    trusted: bool,
) -> Result<(), Failure> {
    let offered: Vec<&str> = match handle.authenticate_none(&options.user).await? {
        AuthResult::Success => return Ok(()),
        AuthResult::Failure { remaining_methods, .. } => {
            remaining_methods.iter().map(Into::into).collect()
        }
    };
    let mut login = Login { handle, options, notes: Vec::new() };
    let mut password = options.password.as_ref().map(ExposeSecret::expose_secret);
    if !trusted && password.take().is_some() {
        login.notes.push("the password was withheld, because the host key has changed".into());
    }
    let mut password_sent = false;
    for method in options.methods.iter().filter(|method| offered.contains(&method.as_str())) {
        let accepted = match (method.as_str(), password) {
            ("publickey", _) => login.with_keys().await?,
            (method, Some(password)) if !password_sent => {
                password_sent = true;
                login.with_password(method, password).await?
            }
            _ => false,
        };
        if accepted {
            return Ok(());
        }
    }
    let has_key = !options.identity_files.is_empty() || std::env::var_os("SSH_AUTH_SOCK").is_some();
    let failure =
        if has_key && options.password.is_none() { Failure::KeyRefused } else { Failure::Lasting };
    if login.notes.is_empty() {
        login.notes.push(
            "there was nothing to try; give a key with --private-key, or a password with -k".into(),
        );
    }
    Err(failure(format!(
        "{} did not let {} log in (it takes {}): {}",
        options.place(),
        options.user,
        offered.join(", "),
        login.notes.join("; ")
    )))
}

impl Login<'_> {
    /// Named keys go first, since sshd allows only six tries and an agent may hold more keys.
    async fn with_keys(&mut self) -> Result<bool, Failure> {
        let (mut agent, mut agent_keys) = self.open_agent().await;
        let mut locked = Vec::new();
        for file in &self.options.identity_files {
            match keys::load_secret_key(file, None) {
                Ok(key) => {
                    agent_keys.retain(|held| held.key_data() != key.public_key().key_data());
                    let hash = self.hash_for(key.public_key()).await?;
                    let key = PrivateKeyWithHashAlg::new(Arc::new(key), hash);
                    if self.handle.authenticate_publickey(&self.options.user, key).await?.success()
                    {
                        return Ok(true);
                    }
                    self.notes.push(format!("the key {} was refused", file.display()));
                }
                Err(error) => {
                    locked.extend(public_half(file).map(|key| key.key_data().clone()));
                    self.notes.push(match error {
                        keys::Error::KeyIsEncrypted => {
                            format!("{} has a passphrase, so load it with ssh-add", file.display())
                        }
                        other => format!("cannot read the key {}: {other}", file.display()),
                    });
                }
            }
        }
        agent_keys.sort_by_key(|key| !locked.contains(key.key_data()));
        agent_keys.retain(|key| !self.options.identities_only || locked.contains(key.key_data()));
        let Some(agent) = &mut agent else {
            return Ok(false);
        };
        for key in agent_keys {
            let (hash, fingerprint) =
                (self.hash_for(&key).await?, key.fingerprint(HashAlg::Sha256));
            match self
                .handle
                .authenticate_publickey_with(&self.options.user, key, hash, agent)
                .await
            {
                Ok(result) if result.success() => return Ok(true),
                Ok(_) => self.notes.push(format!("the agent's key {fingerprint} was refused")),
                Err(error) => {
                    self.notes
                        .push(format!("the agent's key {fingerprint} could not be used: {error}"));
                    break;
                }
            }
        }
        Ok(false)
    }

    async fn open_agent(&mut self) -> (Option<AgentClient<UnixStream>>, Vec<PublicKey>) {
        let Some(socket) = &self.options.agent else {
            return (None, Vec::new());
        };
        let opened = async {
            let mut agent = AgentClient::connect_uds(socket).await?;
            Ok::<_, keys::Error>((agent.request_identities().await?, agent))
        };
        match opened.await {
            Ok((identities, agent)) => {
                let plain_keys = identities.into_iter().filter_map(|identity| match identity {
                    AgentIdentity::PublicKey { key, .. } => Some(key),
                    AgentIdentity::Certificate { .. } => None,
                });
                (Some(agent), plain_keys.collect())
            }
            Err(error) => {
                self.notes
                    .push(format!("the agent at {} did not answer: {error}", socket.display()));
                (None, Vec::new())
            }
        }
    }

    /// Left alone, russh signs RSA with SHA-1, which today's servers refuse.
    async fn hash_for(&self, key: &PublicKey) -> Result<Option<HashAlg>, Failure> {
        if !key.algorithm().is_rsa() {
            return Ok(None);
        }
        Ok(self.handle.best_supported_rsa_hash().await?.unwrap_or(Some(HashAlg::Sha256)))
    }

    async fn with_password(&mut self, method: &str, password: &str) -> Result<bool, Failure> {
        let user = &self.options.user;
        let attempt = async {
            if method == "password" {
                return Ok(self.handle.authenticate_password(user, password).await?.success());
            }
            let mut unsent = Some(password);
            let mut response =
                self.handle.authenticate_keyboard_interactive_start(user, None).await?;
            while let KeyboardInteractiveAuthResponse::InfoRequest { prompts, .. } = &response {
                // A second question is for a new password or a one-time code, which nobody has.
                let answers: Option<_> =
                    prompts.iter().map(|_| unsent.take().map(str::to_owned)).collect();
                let Some(answers) = answers else { break };
                response = self.handle.authenticate_keyboard_interactive_respond(answers).await?;
            }
            Ok::<_, russh::Error>(matches!(response, KeyboardInteractiveAuthResponse::Success))
        };
        // Not a passing failure even if the link broke: each further try could lock the account.
        let accepted = attempt.await.unwrap_or(false);
        self.notes.push("the password was refused".into());
        Ok(accepted)
    }
}

/// OpenSSH's own format keeps it outside the encryption; for others there is the `.pub` file.
fn public_half(file: &Path) -> Option<PublicKey> {
    let inside =
        PrivateKey::from_openssh(std::fs::read(file).ok()?).map(|key| key.public_key().clone());
    let beside = || {
        keys::load_public_key(format!("{}.pub", file.display()))
            .or_else(|_| keys::load_public_key(file))
    };
    inside.ok().or_else(|| beside().ok())
}
