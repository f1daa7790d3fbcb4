//! The user's keys and certificates, in files and in the agent, and signing with them.

use std::collections::{HashMap, VecDeque};
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Mutex};

use anyhow::{Context, Result, anyhow, bail};
use indexmap::IndexSet;
use muster_values::lock;
use muster_values::text::read_text;
use russh::keys::agent::AgentIdentity;
use russh::keys::agent::client::AgentClient;
use russh::keys::signature::Signer as _;
use russh::keys::ssh_encoding::Encode;
use russh::keys::ssh_key::private::KeypairData;
use russh::keys::{self, Certificate, HashAlg, PrivateKey, PublicKey};
use secrecy::ExposeSecret;
use tokio::net::UnixStream;

use super::{Options, questions};

/// The keys that have a passphrase, so that each is asked for once. `None` if the right passphrase
/// was not given.
static UNLOCKED: LazyLock<Mutex<HashMap<PathBuf, Option<Arc<PrivateKey>>>>> =
    LazyLock::new(Mutex::default);

pub struct Offer {
    /// What the server is shown.
    pub identity: AgentIdentity,
    pub label: String,
    source: KeySource,
}

#[derive(Clone)]
enum KeySource {
    /// The agent holds the key, under this identity.
    Agent(Box<AgentIdentity>),
    File(PathBuf),
}

pub struct Keys<'a> {
    options: &'a Options,
    agent: Option<AgentClient<UnixStream>>,
    offers: VecDeque<Offer>,
    /// Where the key of the last offer is.
    source: Option<KeySource>,
}

impl<'a> Keys<'a> {
    /// Collects the keys to offer. Named keys go first, since sshd allows only six tries and an
    /// agent may hold more keys. Problems are added to `notes`.
    pub async fn gather(options: &'a Options, notes: &mut Vec<String>) -> Self {
        let (agent, agent_keys) = open_agent(options)
            .await
            .inspect_err(|error| notes.push(format!("{error:#}")))
            .unwrap_or_default();
        let mut ranked = Vec::new();
        let files =
            IndexSet::<&PathBuf>::from_iter(options.named_keys.iter().chain(&options.other_keys));
        for file in files {
            let key = match read_public_key(file) {
                Some(key) => Ok(key),
                None => read_private_key(file, options).await.map(|key| key.public_key().clone()),
            };
            let Ok(key) = key.inspect_err(|error| notes.push(format!("{error:#}"))) else {
                continue;
            };
            let in_agent: Vec<_> = agent_keys
                .iter()
                .filter(|agent_key| agent_key.public_key().key_data() == key.key_data())
                .collect();
            let source = in_agent.first().map_or_else(
                || KeySource::File(file.clone()),
                |agent_key| KeySource::Agent(Box::new((*agent_key).clone())),
            );
            let rank =
                if options.named_keys.contains(file) || !in_agent.is_empty() { 0 } else { 2 };
            let beside = PathBuf::from(format!("{}-cert.pub", file.display()));
            for (path, certificate) in options
                .certificates
                .iter()
                .chain([&beside])
                .filter_map(|path| Some((path, certificate_in(path)?)))
            {
                if certificate.public_key() == key.key_data() {
                    ranked.push((
                        rank,
                        Offer {
                            identity: certificate.into(),
                            label: format!("the certificate {}", path.display()),
                            source: source.clone(),
                        },
                    ));
                }
            }
            ranked.extend(
                in_agent
                    .into_iter()
                    .filter(|agent_key| matches!(agent_key, AgentIdentity::Certificate { .. }))
                    .map(|agent_key| (rank, Offer::by_agent(agent_key.clone(), agent_key))),
            );
            ranked.push((
                rank,
                Offer {
                    identity: key.into(),
                    label: format!("the key {}", file.display()),
                    source,
                },
            ));
        }
        for agent_key in &agent_keys {
            let certificates =
                options.certificates.iter().filter_map(|path| certificate_in(path)).filter(
                    |certificate| certificate.public_key() == agent_key.public_key().key_data(),
                );
            let identities = certificates
                .map(AgentIdentity::from)
                .chain((!options.identities_only).then(|| agent_key.clone()));
            ranked.extend(identities.map(|identity| (1, Offer::by_agent(identity, agent_key))));
        }
        ranked.sort_by_key(|(rank, _)| *rank);
        let mut seen = IndexSet::new();
        let offers = ranked
            .into_iter()
            .map(|(_, offer)| offer)
            .filter(|offer| seen.insert(offer.bytes()))
            .collect();
        Self { options, agent, offers, source: None }
    }

    pub fn next(&mut self) -> Option<Offer> {
        self.offers.pop_front().inspect(|offer| self.source = Some(offer.source.clone()))
    }
}

impl Offer {
    fn by_agent(identity: AgentIdentity, agent_key: &AgentIdentity) -> Self {
        let kind = if matches!(identity, AgentIdentity::Certificate { .. }) {
            "certificate"
        } else {
            "key"
        };
        Self {
            label: format!(
                "the agent's {kind} {}",
                agent_key.public_key().fingerprint(HashAlg::Sha256)
            ),
            identity,
            source: KeySource::Agent(Box::new(agent_key.clone())),
        }
    }

    fn bytes(&self) -> Option<Vec<u8>> {
        match &self.identity {
            AgentIdentity::PublicKey { key, .. } => key.to_bytes().ok(),
            AgentIdentity::Certificate { certificate, .. } => certificate.to_bytes().ok(),
        }
    }
}

/// russh asks for a signature only for a key that the server would accept, so no passphrase is
/// asked for needlessly.
impl russh::Signer for Keys<'_> {
    type Error = anyhow::Error;

    async fn auth_sign(
        &mut self,
        _: &AgentIdentity,
        hash: Option<HashAlg>,
        mut data: Vec<u8>,
    ) -> Result<Vec<u8>> {
        let key = match (&self.source, &mut self.agent) {
            (Some(KeySource::Agent(agent_key)), Some(agent)) => {
                return agent
                    .sign_request(agent_key, hash, data)
                    .await
                    .context("the agent did not sign");
            }
            (Some(KeySource::File(file)), _) => read_private_key(file, self.options).await?,
            _ => bail!("there is no key"),
        };
        let signature = match key.key_data() {
            KeypairData::Rsa(pair) => (pair, hash).try_sign(&data),
            other => other.try_sign(&data),
        };
        let signature = signature.ok().with_context(|| {
            format!(
                "a key of the kind {} needs ssh-add, or ansible_connection: openssh",
                key.algorithm()
            )
        })?;
        signature.encode_prefixed(&mut data)?;
        Ok(data)
    }
}

async fn open_agent(
    options: &Options,
) -> Result<(Option<AgentClient<UnixStream>>, Vec<AgentIdentity>)> {
    let Some(socket) = &options.agent else { return Ok(Default::default()) };
    let no_answer = || format!("the agent at {} did not answer", socket.display());
    let mut agent = AgentClient::connect_uds(socket).await.with_context(no_answer)?;
    let agent_keys = agent.request_identities().await.with_context(no_answer)?;
    Ok((Some(agent), agent_keys))
}

/// Reads a key file, without the spaces that pasting leaves at the ends of lines.
fn read_key(file: &Path) -> Result<String> {
    let text = read_text(file)?;
    Ok(text.lines().flat_map(|line| [line.trim_end(), "\n"]).collect())
}

fn certificate_in(path: &Path) -> Option<Certificate> {
    Certificate::from_openssh(read_text(path).ok()?.trim()).ok()
}

/// Reads the public key without a passphrase. OpenSSH's own format keeps it outside the encryption;
/// for other formats it comes from the `.pub` file.
fn read_public_key(file: &Path) -> Option<PublicKey> {
    let text = read_key(file).ok()?;
    let inside = PrivateKey::from_openssh(&text)
        .or_else(|error| keys::decode_secret_key(&text, None).or(Err(error)));
    let beside = || {
        keys::load_public_key(format!("{}.pub", file.display()))
            .or_else(|_| keys::load_public_key(file))
            .ok()
    };
    inside.map(|key| key.public_key().clone()).ok().or_else(beside)
}

async fn read_private_key(file: &Path, options: &Options) -> Result<Arc<PrivateKey>> {
    let text = read_key(file)?;
    let name = file.display();
    match keys::decode_secret_key(&text, None) {
        Ok(key) => return Ok(key.into()),
        Err(error)
            if !matches!(error, keys::Error::KeyIsEncrypted) && !text.contains("ENCRYPTED") =>
        {
            bail!("cannot read the key {name}: {error}")
        }
        Err(_) => {}
    }
    let prompt_guard = questions::lock_prompt(options).await;
    let earlier = lock(&UNLOCKED).get(file).cloned();
    let open =
        |passphrase: &str| keys::decode_secret_key(&text, Some(passphrase)).ok().map(Arc::new);
    let mut key =
        earlier.clone().flatten().or_else(|| open(options.passphrase.as_ref()?.expose_secret()));
    let tries = if earlier.is_none() && key.is_none() { 3 } else { 0 };
    for _ in 0..tries {
        let Some(typed) = prompt_guard
            .ask(format!("Passphrase for {name}: "), false)
            .await
            .filter(|typed| !typed.is_empty())
        else {
            break;
        };
        key = open(&typed);
        if key.is_some() {
            break;
        }
    }
    lock(&UNLOCKED).insert(file.into(), key.clone());
    key.ok_or_else(|| {
        anyhow!(
            "{name} has a passphrase, so load it with ssh-add, \
             or give the right one in ansible_private_key_passphrase"
        )
    })
}
