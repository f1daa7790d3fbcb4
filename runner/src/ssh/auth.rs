//! Logging in: keys, a password, and the server's own questions.

use russh::client::{AuthResult, Handle, KeyboardInteractiveAuthResponse as Response};
use russh::keys::HashAlg;
use russh::keys::agent::AgentIdentity;
use russh::{Error, MethodSet};
use secrecy::ExposeSecret;

use super::keys::Keys;
use super::login::Listener;
use super::{Failure, Options, questions};

struct Attempt<'a> {
    handle: &'a mut Handle<Listener>,
    options: &'a Options,
    /// Taken when it is sent, since each further try could lock the account.
    password: Option<&'a str>,
    /// Where a key is all that a host should need, its password is not asked for: there may be hundreds.
    may_ask: bool,
    has_answered: bool,
    /// What was tried, for the message if nothing works.
    notes: Vec<String>,
}

/// A password goes only to a `trusted` host, as in OpenSSH.
pub async fn log_in(
    handle: &mut Handle<Listener>,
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
    let mut spent = Vec::new();
    let mut keys = None;
    while let Some(method) = options
        .methods
        .iter()
        .find(|method| offered.contains(&method.as_str()) && !spent.contains(method))
    {
        let result = match (method.as_str(), &mut keys) {
            ("publickey", Some(keys)) => attempt.with_keys(keys).await,
            ("publickey", keys) => {
                let keys = keys.insert(Keys::gather(options, &mut attempt.notes).await);
                attempt.with_keys(keys).await
            }
            ("password", _) => attempt.with_password().await.ok().flatten(),
            _ => attempt.with_answers().await.ok().flatten(),
        };
        match result {
            Some(AuthResult::Success) => return Ok(()),
            Some(AuthResult::Failure { remaining_methods, partial_success: true }) => {
                (offered, attempt.may_ask) = (names(&remaining_methods), trusted);
                attempt.notes = vec![format!("{method} was not enough")];
                spent.extend(Some(method).filter(|method| *method != "publickey"));
            }
            _ => {
                attempt.may_ask &= !attempt.has_answered;
                spent.push(method);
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
        self.notes.extend(
            offered
                .contains(&"gssapi-with-mic")
                .then(|| "for Kerberos, set ansible_connection: openssh".into()),
        );
        let reason = format!(
            "{} did not let {user} log in (it takes {}): {}",
            self.options.place(),
            offered.join(", "),
            self.notes.join("; ")
        );
        let has_key = !named_keys.is_empty() || !other_keys.is_empty() || agent.is_some();
        if has_key && password.is_none() && !self.has_answered {
            Failure::KeyRefused(reason)
        } else {
            Failure::Lasting(reason)
        }
    }

    async fn with_keys(&mut self, keys: &mut Keys<'_>) -> Option<AuthResult> {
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

    /// Left alone, russh signs RSA with SHA-1, which today's servers refuse.
    async fn hash_for(&self, identity: &AgentIdentity) -> Option<HashAlg> {
        identity.public_key().algorithm().is_rsa().then_some(())?;
        let usual = Some(HashAlg::Sha256).filter(|_| !self.options.allows_rsa_with_sha1);
        self.handle.best_supported_rsa_hash().await.ok().flatten().unwrap_or(usual)
    }

    /// The password the first time, if it fits; otherwise a person's answer.
    async fn answer(&mut self, question: &str, echo: bool) -> Option<String> {
        let answer = match self.password.take_if(|_| !echo) {
            Some(password) => password.to_owned(),
            None => {
                let question = format!("({}@{}) {question}", self.options.user, self.options.host);
                let turn = questions::turn(self.options).await;
                let typed = if self.may_ask || self.has_answered {
                    turn.ask(question.clone(), echo).await
                } else {
                    None
                };
                self.notes.extend(
                    (typed.is_none() && self.may_ask)
                        .then(|| format!("there is nobody to answer `{}`", question.trim())),
                );
                typed?
            }
        };
        self.has_answered = true;
        Some(answer)
    }

    async fn with_password(&mut self) -> Result<Option<AuthResult>, Error> {
        if self.password.is_none() && !self.may_ask {
            return Ok(None);
        }
        let Some(password) = self.answer("Password: ", false).await else { return Ok(None) };
        self.notes.push("the password was refused".into());
        self.handle.authenticate_password(&self.options.user, password).await.map(Some)
    }

    async fn with_answers(&mut self) -> Result<Option<AuthResult>, Error> {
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
                    // russh can only go on by answering.
                    (self.password, self.may_ask) = (None, false);
                    return Ok(None);
                };
                answers.push(answer);
            }
            response = self.handle.authenticate_keyboard_interactive_respond(answers).await?;
        }
    }
}
