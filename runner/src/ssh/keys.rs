//! The user's keys and certificates, in files and in the agent, and signing with them.

use std::collections::{HashMap, VecDeque};
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Mutex};

use anyhow::{Context, Result, anyhow, bail};
use indexmap::IndexSet;
use russh::keys::agent::AgentIdentity;
use russh::keys::agent::client::AgentClient;
use russh::keys::signature::Signer as _;
use russh::keys::ssh_encoding::Encode;
use russh::keys::ssh_key::private::KeypairData;
use russh::keys::{self, Certificate, HashAlg, PrivateKey, PublicKey};
use secrecy::ExposeSecret;
use tokio::net::UnixStream;

use super::{Options, questions};
use crate::lock;

/// Keys with a passphrase, each asked for once. `None` if it was not given.
static UNLOCKED: LazyLock<Mutex<HashMap<PathBuf, Option<Arc<PrivateKey>>>>> =
    LazyLock::new(Mutex::default);

pub struct Offer {
    /// What the server is shown.
    pub identity: AgentIdentity,
    pub label: String,
    holder: Holder,
}

#[derive(Clone)]
enum Holder {
    /// With its own name for the key.
    Agent(Box<AgentIdentity>),
    File(PathBuf),
}

pub struct Keys<'a> {
    options: &'a Options,
    agent: Option<AgentClient<UnixStream>>,
    offers: VecDeque<Offer>,
    /// Of the last offer.
    holder: Option<Holder>,
}

impl<'a> Keys<'a> {
    /// Named keys go first, since sshd allows only six tries and an agent may hold more keys. What is wrong goes in `notes`.
    pub async fn gather(options: &'a Options, notes: &mut Vec<String>) -> Self {
        let (agent, held) = open_agent(options)
            .await
            .inspect_err(|error| notes.push(format!("{error:#}")))
            .unwrap_or_default();
        let mut ranked = Vec::new();
        for file in
            IndexSet::<&PathBuf>::from_iter(options.named_keys.iter().chain(&options.other_keys))
        {
            let key = match public_half(file) {
                Some(key) => Ok(key),
                None => private_half(file, options).await.map(|key| key.public_key().clone()),
            };
            let Ok(key) = key.inspect_err(|error| notes.push(format!("{error:#}"))) else {
                continue;
            };
            let in_agent: Vec<_> =
                held.iter().filter(|own| own.public_key().key_data() == key.key_data()).collect();
            let holder = in_agent.first().map_or_else(
                || Holder::File(file.clone()),
                |own| Holder::Agent(Box::new((*own).clone())),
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
                            holder: holder.clone(),
                        },
                    ));
                }
            }
            ranked.extend(
                in_agent
                    .into_iter()
                    .filter(|own| matches!(own, AgentIdentity::Certificate { .. }))
                    .map(|own| (rank, Offer::by_agent(own.clone(), own))),
            );
            ranked.push((
                rank,
                Offer {
                    identity: key.into(),
                    label: format!("the key {}", file.display()),
                    holder,
                },
            ));
        }
        for own in &held {
            let certificates = options
                .certificates
                .iter()
                .filter_map(|path| certificate_in(path))
                .filter(|certificate| certificate.public_key() == own.public_key().key_data());
            let identities = certificates
                .map(AgentIdentity::from)
                .chain((!options.identities_only).then(|| own.clone()));
            ranked.extend(identities.map(|identity| (1, Offer::by_agent(identity, own))));
        }
        ranked.sort_by_key(|(rank, _)| *rank);
        let mut seen = IndexSet::new();
        let offers = ranked
            .into_iter()
            .map(|(_, offer)| offer)
            .filter(|offer| seen.insert(offer.bytes()))
            .collect();
        Self { options, agent, offers, holder: None }
    }

    pub fn next(&mut self) -> Option<Offer> {
        self.offers.pop_front().inspect(|offer| self.holder = Some(offer.holder.clone()))
    }
}

impl Offer {
    fn by_agent(identity: AgentIdentity, held: &AgentIdentity) -> Self {
        let kind = if matches!(identity, AgentIdentity::Certificate { .. }) {
            "certificate"
        } else {
            "key"
        };
        Self {
            label: format!("the agent's {kind} {}", held.public_key().fingerprint(HashAlg::Sha256)),
            identity,
            holder: Holder::Agent(Box::new(held.clone())),
        }
    }

    fn bytes(&self) -> Option<Vec<u8>> {
        match &self.identity {
            AgentIdentity::PublicKey { key, .. } => key.to_bytes().ok(),
            AgentIdentity::Certificate { certificate, .. } => certificate.to_bytes().ok(),
        }
    }
}

/// It is called only for a key that the server would take, so no passphrase is asked for in vain.
impl russh::Signer for Keys<'_> {
    type Error = anyhow::Error;

    async fn auth_sign(
        &mut self,
        _: &AgentIdentity,
        hash: Option<HashAlg>,
        mut data: Vec<u8>,
    ) -> Result<Vec<u8>> {
        let key = match (&self.holder, &mut self.agent) {
            (Some(Holder::Agent(held)), Some(agent)) => {
                return agent
                    .sign_request(held, hash, data)
                    .await
                    .context("the agent did not sign");
            }
            (Some(Holder::File(file)), _) => private_half(file, self.options).await?,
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
    let silent = || format!("the agent at {} did not answer", socket.display());
    let mut agent = AgentClient::connect_uds(socket).await.with_context(silent)?;
    let held = agent.request_identities().await.with_context(silent)?;
    Ok((Some(agent), held))
}

/// Without the spaces that pasting leaves at the ends of lines.
fn read_key(file: &Path) -> Result<String> {
    let text = muster_inventory::read_text(file)?;
    Ok(text.lines().flat_map(|line| [line.trim_end(), "\n"]).collect())
}

fn certificate_in(path: &Path) -> Option<Certificate> {
    Certificate::from_openssh(muster_inventory::read_text(path).ok()?.trim()).ok()
}

/// OpenSSH's own format keeps it outside the encryption; for others there is the `.pub` file.
fn public_half(file: &Path) -> Option<PublicKey> {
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

async fn private_half(file: &Path, options: &Options) -> Result<Arc<PrivateKey>> {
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
    let turn = questions::turn(options).await;
    let earlier = lock(&UNLOCKED).get(file).cloned();
    let open =
        |passphrase: &str| keys::decode_secret_key(&text, Some(passphrase)).ok().map(Arc::new);
    let mut key =
        earlier.clone().flatten().or_else(|| open(options.passphrase.as_ref()?.expose_secret()));
    for _ in 0..if earlier.is_none() && key.is_none() { 3 } else { 0 } {
        let Some(typed) = turn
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
    key.ok_or_else(|| anyhow!("{name} has a passphrase, so load it with ssh-add, or give the right one in ansible_private_key_passphrase"))
}
