//! All that decides how one host is reached, trusted and logged in to.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

use anyhow::{Context, Result};
use indexmap::IndexSet;
use muster_inventory::expand_path;
use muster_tasks::quote;
use russh::keys::PublicKey;
use secrecy::{ExposeSecret, SecretString};

use super::algorithms::Algorithms;
use super::known_hosts::matches_wildcards;
use super::route::Route;
use super::tokens::Tokens;
use super::{Asked, config};
use crate::lock;

const DEFAULT_KEYS: [&str; 3] = ["~/.ssh/id_ed25519", "~/.ssh/id_ecdsa", "~/.ssh/id_rsa"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Checking {
    Ask,
    Strict,
    AcceptNew,
    Off,
}

#[derive(Clone)]
pub struct Options {
    /// Before ssh_config's `HostName`.
    pub name: String,
    /// Before ssh_config.
    asked: Asked,
    pub uses_openssh: bool,
    /// Whether `ssh` would keep the login for later commands.
    pub keeps_master: bool,
    pub is_hop: bool,
    /// Whether nobody is to be asked anything.
    pub is_batch: bool,

    pub host: String,
    pub port: u16,
    /// `Some(true)` for IPv4 only, `Some(false)` for IPv6 only.
    pub only_ipv4: Option<bool>,
    pub route: Route,
    pub connect_timeout: Duration,
    pub keepalive_interval: Duration,
    pub keepalive_count: u32,
    pub algorithms: Algorithms,

    pub checking: Checking,
    /// What the host's certificate must name.
    pub principal: String,
    /// What the host is called in known_hosts.
    pub known_as: String,
    /// New keys go into the first.
    pub user_known_hosts: Vec<PathBuf>,
    pub global_known_hosts: Vec<PathBuf>,
    /// A hop has those of the hosts beyond it, for when its own do not know it.
    pub borrowed_known_hosts: Vec<PathBuf>,
    pub hash_known_hosts: bool,
    pub least_rsa_bits: u32,
    /// As `CASignatureAlgorithms` has it.
    pub authority_algorithms: Option<String>,
    /// If there are any, the host must have one of them, whatever the files and the checking say.
    pub pinned_keys: Vec<PublicKey>,

    pub user: String,
    pub password: Option<SecretString>,
    pub passphrase: Option<SecretString>,
    /// By their names in the protocol, in the order in which to try them.
    pub methods: Vec<String>,
    pub named_keys: Vec<PathBuf>,
    /// Those that are tried after the agent's.
    pub other_keys: Vec<PathBuf>,
    pub certificates: Vec<PathBuf>,
    pub identities_only: bool,
    pub allows_rsa_with_sha1: bool,
    pub agent: Option<PathBuf>,
    pub forwarded_agent: Option<PathBuf>,
    pub environment: Vec<(String, String)>,
}

impl Options {
    /// ssh_config is read once for each host, since every task asks and `Match exec` runs a command.
    pub fn of(destination: &str, mut asked: Asked) -> Result<Self> {
        static KNOWN: LazyLock<Mutex<HashMap<(String, Asked), Options>>> =
            LazyLock::new(Mutex::default);
        let name = destination.rsplit_once('@').map_or(destination, |(user, name)| {
            asked.set("User", user);
            name
        });
        let key = (name.to_owned(), asked);
        if let Some(known) = lock(&KNOWN).get(&key) {
            return Ok(known.clone());
        }
        let options = Self::of_hop(name, &key.1, 0)?;
        Ok(lock(&KNOWN).entry(key).or_insert(options).clone())
    }

    pub(super) fn of_hop(name: &str, given: &Asked, hops: usize) -> Result<Self> {
        let asked = config::apply(name, given)?;
        let tokens = Tokens::of(name, &asked)?;
        let paths = |words: Vec<String>| -> Result<Vec<PathBuf>> {
            IndexSet::<String>::from_iter(words)
                .iter()
                .filter(|word| *word != "none")
                .map(|word| tokens.path(word))
                .collect()
        };
        let files = |option, usual: [&str; 2]| {
            paths(asked.all(option).into_iter().next().unwrap_or(usual.map(String::from).into()))
        };
        let usual_agent =
            std::env::var_os("SSH_AUTH_SOCK").filter(|path| !path.is_empty()).map(PathBuf::from);
        let agent = match asked.first("IdentityAgent").as_deref() {
            None | Some("SSH_AUTH_SOCK") => usual_agent,
            Some(path) => paths(vec![path.into()])?.pop(),
        };
        let alias = asked.first("HostKeyAlias").map(|alias| alias.to_lowercase());
        let route = Route::of(&asked, &tokens, hops)?;
        let uses_openssh =
            asked.needs_openssh() || matches!(&route, Route::Jump(hop) if hop.uses_openssh);
        uses_openssh.then(|| tokens.check_plain()).transpose()?;
        let keys = asked.all("IdentityFile").concat();
        let positive = |option, seconds| {
            anyhow::Ok(
                asked
                    .time(option)?
                    .filter(|time| !time.is_zero())
                    .unwrap_or(Duration::from_secs(seconds)),
            )
        };
        Ok(Self {
            name: name.into(),
            asked: given.clone(),
            uses_openssh,
            keeps_master: ["ControlMaster", "ControlPersist"].iter().all(|option| {
                let value = asked.first(option).map(|value| value.to_lowercase());
                !matches!(value.as_deref(), None | Some("no" | "false"))
            }),
            is_hop: hops > 0,
            is_batch: asked.yes("BatchMode", false)?,
            port: tokens.port,
            only_ipv4: asked.choice(
                "AddressFamily",
                None,
                &[("any", None), ("inet", Some(true)), ("inet6", Some(false))],
            )?,
            route,
            connect_timeout: positive("ConnectTimeout", 10)?,
            keepalive_interval: positive("ServerAliveInterval", 10)?,
            keepalive_count: asked.number::<u16>("ServerAliveCountMax", 3)?.max(1).into(),
            algorithms: Algorithms::choose(|option| asked.first(option).filter(|_| !uses_openssh))?,
            checking: checking(&asked)?,
            known_as: match (&alias, tokens.port) {
                (Some(alias), _) => alias.clone(),
                (None, 22) => tokens.host.clone(),
                (None, port) => format!("[{}]:{port}", tokens.host),
            },
            principal: alias.unwrap_or_else(|| tokens.host.clone()),
            user_known_hosts: files(
                "UserKnownHostsFile",
                ["~/.ssh/known_hosts", "~/.ssh/known_hosts2"],
            )?,
            global_known_hosts: files(
                "GlobalKnownHostsFile",
                ["/etc/ssh/ssh_known_hosts", "/etc/ssh/ssh_known_hosts2"],
            )?,
            borrowed_known_hosts: Vec::new(),
            least_rsa_bits: asked.number("RequiredRSASize", 1024)?,
            authority_algorithms: asked.first("CASignatureAlgorithms"),
            hash_known_hosts: asked.yes("HashKnownHosts", false)?,
            pinned_keys: Vec::new(),
            password: None,
            passphrase: None,
            methods: methods(&asked)?,
            other_keys: DEFAULT_KEYS
                .map(expand_path)
                .into_iter()
                .filter(|path| keys.is_empty() && path.exists())
                .collect(),
            named_keys: paths(keys)?,
            certificates: paths(asked.all("CertificateFile").concat())?,
            identities_only: asked.yes("IdentitiesOnly", false)?,
            allows_rsa_with_sha1: (asked
                .first("PubkeyAcceptedAlgorithms")
                .or(asked.first("PubkeyAcceptedKeyTypes")))
            .is_some_and(|list| {
                list.trim_start_matches(['+', '^']).split(',').any(|name| name == "ssh-rsa")
                    && !list.starts_with('-')
            }),
            forwarded_agent: match asked.yes("ForwardAgent", false) {
                Ok(is_on) => agent.clone().filter(|_| is_on),
                Err(_) => paths(Vec::from_iter(asked.first("ForwardAgent")))?.pop(),
            },
            agent,
            environment: environment(&asked),
            host: tokens.host.clone(),
            user: tokens.user.clone(),
        })
    }

    /// Unless it has a route of its own.
    pub fn go_through(&mut self, bastion: Self) {
        if matches!(self.route, Route::Direct { is_chosen: false })
            && bastion.place() != self.place()
        {
            let words: Vec<_> = bastion
                .arguments()
                .iter()
                .chain([&bastion.name])
                .map(|word| quote(word).replace('%', "%%"))
                .collect();
            let program = quote(bastion.program()).replace('%', "%%");
            self.asked.add("ProxyCommand", &format!("{program} -W '[%h]:%p' {}", words.join(" ")));
            self.uses_openssh |= bastion.uses_openssh;
            self.route = Route::Jump(Arc::new(Self { is_hop: true, ..bastion }));
        }
    }

    /// The options of the jump host, if there is one. An inventory has no other place for what it needs, so it may also
    /// use this host's key, known hosts and trust in new ones; but never its password.
    pub(super) fn hop(&self) -> Option<Self> {
        let Route::Jump(hop) = &self.route else { return None };
        let mut hop = Self::clone(hop);
        if hop.named_keys.is_empty() {
            hop.other_keys.extend(self.named_keys.iter().chain(&self.other_keys).cloned());
            hop.passphrase = hop.passphrase.or(self.passphrase.clone());
        }
        if matches!(hop.checking, Checking::Ask | Checking::AcceptNew) {
            hop.borrowed_known_hosts =
                [&self.user_known_hosts[..], &self.global_known_hosts, &self.borrowed_known_hosts]
                    .concat();
        }
        if hop.checking == Checking::Ask
            && matches!(self.checking, Checking::AcceptNew | Checking::Off)
        {
            hop.checking = Checking::AcceptNew;
        }
        hop.is_batch |= self.is_batch;
        Some(hop)
    }

    /// `ssh`, or what `ssh_executable` names.
    pub(super) fn program(&self) -> &str {
        self.asked.program()
    }

    /// For `ssh`, before [`Self::name`].
    pub fn arguments(&self) -> Vec<String> {
        let file = Some(config::user_file()).filter(|file| {
            self.asked.file.is_none()
                && file.exists()
                && Some(file) != config::file_of_ssh().as_ref()
        });
        file.iter()
            .map(|file| format!("-F{}", file.display()))
            .chain(self.asked.arguments())
            .collect()
    }

    /// Equal for two that would log in alike.
    pub fn identity(&self) -> (&str, &Asked, Option<&str>) {
        (&self.name, &self.asked, self.password.as_ref().map(ExposeSecret::expose_secret))
    }

    /// `lines` are as in a host's `.pub` files.
    pub fn pin(&mut self, lines: &str) -> Result<()> {
        for line in lines.lines().map(str::trim).filter(|line| !line.is_empty()) {
            let key = PublicKey::from_openssh(line).ok();
            self.pinned_keys
                .push(key.context("it is not a public key such as 'ssh-ed25519 AAAA…'")?);
        }
        Ok(())
    }

    pub fn place(&self) -> String {
        format!("{} port {}", self.host, self.port)
    }

    /// The same for all connections to one sshd. Networks behind two bastions may have the same addresses.
    pub fn path(&self) -> String {
        match &self.route {
            Route::Direct { .. } => self.place(),
            Route::Command { expanded, .. } => format!("{} by {expanded}", self.place()),
            Route::Jump(hop) => format!("{} behind {}", self.place(), hop.path()),
        }
    }

    /// How long the link may be silent.
    pub(super) fn patience(&self) -> Duration {
        self.keepalive_interval.saturating_mul(self.keepalive_count + 1)
    }
}

fn checking(asked: &Asked) -> Result<Checking> {
    use Checking::{AcceptNew, Ask, Off, Strict};
    asked.choice(
        "StrictHostKeyChecking",
        Ask,
        &[("yes true", Strict), ("ask", Ask), ("accept-new", AcceptNew), ("no false off", Off)],
    )
}

fn methods(asked: &Asked) -> Result<Vec<String>> {
    let switches = [
        ("publickey", asked.yes("PubkeyAuthentication", true)?),
        ("password", asked.yes("PasswordAuthentication", true)?),
        (
            "keyboard-interactive",
            asked.yes(
                "KbdInteractiveAuthentication",
                asked.yes("ChallengeResponseAuthentication", true)?,
            )?,
        ),
    ];
    let order = asked
        .first("PreferredAuthentications")
        .unwrap_or("publickey,password,keyboard-interactive".into());
    Ok(order
        .split(',')
        .filter(|method| switches.contains(&(method, true)))
        .map(str::to_owned)
        .collect())
}

fn environment(asked: &Asked) -> Vec<(String, String)> {
    let mut patterns = Vec::<String>::new();
    for pattern in asked.all("SendEnv").concat() {
        match pattern.strip_prefix('-') {
            Some(unwanted) => patterns.retain(|own| !matches_wildcards(unwanted, own)),
            None => patterns.push(pattern),
        }
    }
    let own = std::env::vars_os()
        .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    let sent =
        own.filter(|(name, _)| patterns.iter().any(|pattern| matches_wildcards(pattern, name)));
    let set = asked.all("SetEnv").into_iter().next().unwrap_or_default();
    sent.chain(
        set.iter()
            .filter_map(|pair| pair.split_once('='))
            .map(|(name, value)| (name.into(), value.into())),
    )
    .collect()
}

#[cfg(test)]
mod tests;
