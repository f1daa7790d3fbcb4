//! Logging in: keys, a password, and the server's own questions.

use russh::client::{AuthResult, Handle, KeyboardInteractiveAuthResponse as Response};
use russh::keys::HashAlg;
use russh::keys::agent::AgentIdentity;
use russh::{Error, MethodSet};
use secrecy::ExposeSecret;

use super::keys::Keys;
use super::login::ClientHandler;
use super::{Failure, Options, questions};

struct Attempt<'a> {
    handle: &'a mut Handle<ClientHandler>,
    options: &'a Options,
    /// The password is sent only once, since each further try could lock the account.
    password: Option<&'a str>,
    /// Whether the operator may be prompted. A host that should need only a key does not prompt for
    /// its password, because there may be hundreds of hosts.
    may_ask: bool,
    has_answered: bool,
    /// What was tried, for the message if nothing works.
    notes: Vec<String>,
}

/// Logs in. As in OpenSSH, a password is sent only to a `trusted` host.
pub async fn log_in(
    handle: &mut Handle<ClientHandler>,
    options: &Options,
    trusted: bool,
) -> Result<(), Failure> {
    let AuthResult::Failure { remaining_methods, .. } =
        handle.authenticate_none(&options.user).await?
    else {
        return Ok(());
    };
    let password = options.password.as_ref().map(ExposeSecret::expose_secret);
    let mut attempt = Attempt {
        handle,
        options,
        password,
        may_ask: options.is_hop && trusted,
        has_answered: false,
        notes: Vec::new(),
    };
    if !trusted && attempt.password.take().is_some() {
        attempt.notes.push("the password was withheld, because the host key has changed".into());
    }
    let mut offered = names(&remaining_methods);
    let mut tried = Vec::new();
    let mut keys = None;
    while let Some(method) = options
        .methods
        .iter()
        .find(|method| offered.contains(&method.as_str()) && !tried.contains(method))
    {
        let result = match (method.as_str(), &mut keys) {
            ("publickey", Some(keys)) => attempt.try_keys(keys).await,
            ("publickey", keys) => {
                let keys = keys.insert(Keys::gather(options, &mut attempt.notes).await);
                attempt.try_keys(keys).await
            }
            ("password", _) => attempt.try_password().await.ok().flatten(),
            _ => attempt.try_keyboard_interactive().await.ok().flatten(),
        };
        match result {
            Some(AuthResult::Success) => return Ok(()),
            Some(AuthResult::Failure { remaining_methods, partial_success: true }) => {
                offered = names(&remaining_methods);
                attempt.may_ask = trusted;
                attempt.notes = vec![format!("{method} was not enough")];
                tried.extend(Some(method).filter(|method| *method != "publickey"));
            }
            _ => {
                attempt.may_ask &= !attempt.has_answered;
                tried.push(method);
            }
        }
    }
    Err(attempt.failure(&offered))
}

fn names(methods: &MethodSet) -> Vec<&'static str> {
    methods.iter().map(Into::into).collect()
}

impl Attempt<'_> {
    fn failure(mut self, offered: &[&str]) -> Failure {
        let Options { user, named_keys, other_keys, agent, password, .. } = self.options;
        if self.notes.is_empty() {
            self.notes.push(
                "there was nothing to try; give a key with --private-key, or a password with -k"
                    .into(),
            );
        }
        if offered.contains(&"gssapi-with-mic") {
            self.notes.push("for Kerberos, set ansible_connection: openssh".into());
        }
        let reason = format!(
            "{} did not let {user} log in (the server accepts {}): {}. A host's \
             ansible_user overrides -u",
            self.options.host_and_port(),
            offered.join(", "),
            self.notes.join("; ")
        );
        let has_key = !named_keys.is_empty() || !other_keys.is_empty() || agent.is_some();
        if has_key && password.is_none() && !self.has_answered {
            Failure::KeyRefused(reason)
        } else {
            Failure::Permanent(reason)
        }
    }

    async fn try_keys(&mut self, keys: &mut Keys<'_>) -> Option<AuthResult> {
        while let Some(offer) = keys.next() {
            let user = &self.options.user;
            let hash = self.hash_for(&offer.identity).await;
            let result = match offer.identity {
                AgentIdentity::PublicKey { key, .. } => {
                    self.handle.authenticate_publickey_with(user, key, hash, keys).await
                }
                AgentIdentity::Certificate { certificate, .. } => {
                    self.handle.authenticate_certificate_with(user, certificate, hash, keys).await
                }
            };
            match result {
                Ok(AuthResult::Failure { partial_success: false, .. }) => {
                    self.notes.push(format!("{} was refused", offer.label))
                }
                Ok(progress) => return Some(progress),
                Err(error) => self.notes.push(format!("{error:#}")),
            }
            if self.handle.is_closed() {
                self.notes.push(
                    "sshd allows no more tries; name the right key with --private-key".into(),
                );
                break;
            }
        }
        None
    }

    /// Picks the hash for an RSA key. By default russh signs with SHA-1, which current servers
    /// refuse.
    async fn hash_for(&self, identity: &AgentIdentity) -> Option<HashAlg> {
        identity.public_key().algorithm().is_rsa().then_some(())?;
        let default_hash = Some(HashAlg::Sha256).filter(|_| !self.options.allows_rsa_with_sha1);
        self.handle.best_supported_rsa_hash().await.ok().flatten().unwrap_or(default_hash)
    }

    /// Answers a prompt. The first hidden prompt gets the configured password, and any other goes
    /// to the operator.
    async fn answer(&mut self, question: &str, echo: bool) -> Option<String> {
        let answer = match self.password.take_if(|_| !echo) {
            Some(password) => password.to_owned(),
            None => {
                let question = format!("({}@{}) {question}", self.options.user, self.options.host);
                let prompt_guard = questions::lock_prompt(self.options).await;
                let typed = if self.may_ask || self.has_answered {
                    prompt_guard.ask(question.clone(), echo).await
                } else {
                    None
                };
                if typed.is_none() && self.may_ask {
                    self.notes.push(format!("there is nobody to answer `{}`", question.trim()));
                }
                typed?
            }
        };
        self.has_answered = true;
        Some(answer)
    }

    async fn try_password(&mut self) -> Result<Option<AuthResult>, Error> {
        if self.password.is_none() && !self.may_ask {
            return Ok(None);
        }
        let Some(password) = self.answer("Password: ", false).await else { return Ok(None) };
        self.notes.push("the password was refused".into());
        self.handle.authenticate_password(&self.options.user, password).await.map(Some)
    }

    async fn try_keyboard_interactive(&mut self) -> Result<Option<AuthResult>, Error> {
        if self.password.is_none() && !self.may_ask {
            return Ok(None);
        }
        let mut response =
            self.handle.authenticate_keyboard_interactive_start(&self.options.user, None).await?;
        loop {
            let (instructions, prompts) = match response {
                Response::Success => return Ok(Some(AuthResult::Success)),
                Response::Failure { remaining_methods, partial_success } => {
                    self.notes.push("the password was refused".into());
                    return Ok(Some(AuthResult::Failure { remaining_methods, partial_success }));
                }
                Response::InfoRequest { instructions, prompts, .. } => (instructions, prompts),
            };
            let mut answers = Vec::new();
            for prompt in prompts {
                let question = format!("{instructions}\n{}", prompt.prompt);
                let Some(answer) = self.answer(question.trim_start(), prompt.echo).await else {
                    self.notes.push(format!("it asks `{}`", question.trim()));
                    // russh cannot continue without an answer, so no further password is tried.
                    self.password = None;
                    self.may_ask = false;
                    return Ok(None);
                };
                answers.push(answer);
            }
            response = self.handle.authenticate_keyboard_interactive_respond(answers).await?;
        }
    }
}
