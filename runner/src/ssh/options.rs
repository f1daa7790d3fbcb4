//! All that decides how one host is reached, trusted and logged in to.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

use anyhow::{Context, Result};
use indexmap::IndexSet;
use muster_tasks::quote;
use muster_values::lock;
use muster_values::paths::expand_path;
use russh::keys::PublicKey;
use secrecy::{ExposeSecret, SecretString};

use super::algorithms::Algorithms;
use super::known_hosts::matches_wildcards;
use super::route::Route;
use super::tokens::Tokens;
use super::{RawOptions, config};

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
    /// The host's name before ssh_config's `HostName` is applied.
    pub name: String,
    /// The options as they were given, before ssh_config is applied.
    raw_options: RawOptions,
    pub uses_openssh: bool,
    /// Whether `ssh` would keep the login for later commands.
    pub keeps_master: bool,
    pub is_hop: bool,
    /// Whether prompts are forbidden, as by `BatchMode`.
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
    /// New keys go into the first of these files.
    pub user_known_hosts: Vec<PathBuf>,
    pub global_known_hosts: Vec<PathBuf>,
    /// For a jump host, the known_hosts files of the hosts behind it. They are used if its own
    /// files do not list it.
    pub inherited_known_hosts: Vec<PathBuf>,
    pub hash_known_hosts: bool,
    pub min_rsa_bits: u32,
    /// The value of `CASignatureAlgorithms`.
    pub authority_algorithms: Option<String>,
    /// If any keys are pinned, the host must have one of them, whatever known_hosts and `checking`
    /// say. They are kept as text, because the compiler takes long to prove that russh's key types
    /// are `Send`, and would do it again for each future that holds a connection.
    pub pinned_keys: Vec<String>,

    pub user: String,
    pub password: Option<SecretString>,
    pub passphrase: Option<SecretString>,
    /// The authentication methods, by their names in the protocol, in the order in which to try
    /// them.
    pub methods: Vec<String>,
    pub named_keys: Vec<PathBuf>,
    /// The key files that are tried after the agent's keys.
    pub other_keys: Vec<PathBuf>,
    pub certificates: Vec<PathBuf>,
    pub identities_only: bool,
    pub allows_rsa_with_sha1: bool,
    pub agent: Option<PathBuf>,
    pub forwarded_agent: Option<PathBuf>,
    pub environment: Vec<(String, String)>,
}

impl Options {
    /// Resolves a host's options. The result is cached, since every task asks for it and
    /// ssh_config's `Match exec` runs a command.
    pub fn of(destination: &str, mut raw_options: RawOptions) -> Result<Self> {
        static CACHE: LazyLock<Mutex<HashMap<(String, RawOptions), Options>>> =
            LazyLock::new(Mutex::default);
        let name = destination.rsplit_once('@').map_or(destination, |(user, name)| {
            raw_options.set("User", user);
            name
        });
        let key = (name.to_owned(), raw_options);
        if let Some(known) = lock(&CACHE).get(&key) {
            return Ok(known.clone());
        }
        let options = Self::of_hop(name, &key.1, 0)?;
        Ok(lock(&CACHE).entry(key).or_insert(options).clone())
    }

    pub(super) fn of_hop(name: &str, given: &RawOptions, hops: usize) -> Result<Self> {
        let raw_options = config::apply(name, given)?;
        let tokens = Tokens::of(name, &raw_options)?;
        let paths = |words: Vec<String>| -> Result<Vec<PathBuf>> {
            IndexSet::<String>::from_iter(words)
                .iter()
                .filter(|word| *word != "none")
                .map(|word| tokens.path(word))
                .collect()
        };
        let files = |option, defaults: [&str; 2]| {
            paths(
                raw_options
                    .all(option)
                    .into_iter()
                    .next()
                    .unwrap_or(defaults.map(String::from).into()),
            )
        };
        let default_agent =
            std::env::var_os("SSH_AUTH_SOCK").filter(|path| !path.is_empty()).map(PathBuf::from);
        let agent = match raw_options.first("IdentityAgent").as_deref() {
            None | Some("SSH_AUTH_SOCK") => default_agent,
            Some(path) => paths(vec![path.into()])?.pop(),
        };
        let alias = raw_options.first("HostKeyAlias").map(|alias| alias.to_lowercase());
        let route = Route::of(&raw_options, &tokens, hops)?;
        let uses_openssh =
            raw_options.needs_openssh() || matches!(&route, Route::Jump(hop) if hop.uses_openssh);
        if uses_openssh {
            tokens.check_plain()?;
        }
        let keys = raw_options.all("IdentityFile").concat();
        let duration_or = |option, seconds| {
            let time = raw_options.time(option)?.filter(|time| !time.is_zero());
            anyhow::Ok(time.unwrap_or(Duration::from_secs(seconds)))
        };
        Ok(Self {
            name: name.into(),
            raw_options: given.clone(),
            uses_openssh,
            keeps_master: ["ControlMaster", "ControlPersist"].iter().all(|option| {
                let value = raw_options.first(option).map(|value| value.to_lowercase());
                !matches!(value.as_deref(), None | Some("no" | "false"))
            }),
            is_hop: hops > 0,
            is_batch: raw_options.boolean("BatchMode", false)?,
            port: tokens.port,
            only_ipv4: raw_options.choice(
                "AddressFamily",
                None,
                &[("any", None), ("inet", Some(true)), ("inet6", Some(false))],
            )?,
            route,
            connect_timeout: duration_or("ConnectTimeout", 10)?,
            keepalive_interval: duration_or("ServerAliveInterval", 10)?,
            keepalive_count: raw_options.number::<u16>("ServerAliveCountMax", 3)?.max(1).into(),
            algorithms: Algorithms::choose(|option| {
                raw_options.first(option).filter(|_| !uses_openssh)
            })?,
            checking: checking(&raw_options)?,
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
            inherited_known_hosts: Vec::new(),
            min_rsa_bits: raw_options.number("RequiredRSASize", 1024)?,
            authority_algorithms: raw_options.first("CASignatureAlgorithms"),
            hash_known_hosts: raw_options.boolean("HashKnownHosts", false)?,
            pinned_keys: Vec::new(),
            password: None,
            passphrase: None,
            methods: methods(&raw_options)?,
            other_keys: DEFAULT_KEYS
                .map(expand_path)
                .into_iter()
                .filter(|path| keys.is_empty() && path.exists())
                .collect(),
            named_keys: paths(keys)?,
            certificates: paths(raw_options.all("CertificateFile").concat())?,
            identities_only: raw_options.boolean("IdentitiesOnly", false)?,
            allows_rsa_with_sha1: (raw_options
                .first("PubkeyAcceptedAlgorithms")
                .or(raw_options.first("PubkeyAcceptedKeyTypes")))
            .is_some_and(|list| {
                list.trim_start_matches(['+', '^']).split(',').any(|name| name == "ssh-rsa")
                    && !list.starts_with('-')
            }),
            forwarded_agent: match raw_options.boolean("ForwardAgent", false) {
                Ok(is_on) => agent.clone().filter(|_| is_on),
                Err(_) => paths(Vec::from_iter(raw_options.first("ForwardAgent")))?.pop(),
            },
            agent,
            environment: environment(&raw_options),
            host: tokens.host.clone(),
            user: tokens.user.clone(),
        })
    }

    /// Routes the connection through `bastion`, unless the host has a route of its own.
    pub fn go_through(&mut self, bastion: Self) {
        if matches!(self.route, Route::Direct { is_explicit: false })
            && bastion.host_and_port() != self.host_and_port()
        {
            let words: Vec<_> = bastion
                .arguments()
                .iter()
                .chain([&bastion.name])
                .map(|word| quote(word).replace('%', "%%"))
                .collect();
            let program = quote(bastion.program()).replace('%', "%%");
            self.raw_options
                .add("ProxyCommand", &format!("{program} -W '[%h]:%p' {}", words.join(" ")));
            self.uses_openssh |= bastion.uses_openssh;
            self.route = Route::Jump(Arc::new(Self { is_hop: true, ..bastion }));
        }
    }

    /// The options of the jump host, if there is one. An inventory has no other place for the jump
    /// host's settings, so it may also use this host's keys, known hosts and trust in new hosts. It
    /// never uses this host's password.
    pub(super) fn hop(&self) -> Option<Self> {
        let Route::Jump(hop) = &self.route else { return None };
        let mut hop = Self::clone(hop);
        if hop.named_keys.is_empty() {
            hop.other_keys.extend(self.named_keys.iter().chain(&self.other_keys).cloned());
            hop.passphrase = hop.passphrase.or(self.passphrase.clone());
        }
        if matches!(hop.checking, Checking::Ask | Checking::AcceptNew) {
            hop.inherited_known_hosts =
                [&self.user_known_hosts[..], &self.global_known_hosts, &self.inherited_known_hosts]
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
        self.raw_options.program()
    }

    /// The arguments for `ssh`, which go before [`Self::name`].
    pub fn arguments(&self) -> Vec<String> {
        let file = Some(config::user_file()).filter(|file| {
            self.raw_options.file.is_none()
                && file.exists()
                && Some(file) != config::openssh_user_file().as_ref()
        });
        file.iter()
            .map(|file| format!("-F{}", file.display()))
            .chain(self.raw_options.arguments())
            .collect()
    }

    /// A value that is equal for two sets of options that would log in alike.
    pub fn identity(&self) -> (&str, &RawOptions, Option<&str>) {
        (&self.name, &self.raw_options, self.password.as_ref().map(ExposeSecret::expose_secret))
    }

    /// Pins the host keys in `lines`, which have the format of a host's `.pub` files.
    pub fn pin(&mut self, lines: &str) -> Result<()> {
        for line in lines.lines().map(str::trim).filter(|line| !line.is_empty()) {
            let key = PublicKey::from_openssh(line).ok();
            let key = key.context("it is not a public key such as 'ssh-ed25519 AAAA…'")?;
            self.pinned_keys.push(key.to_openssh()?);
        }
        Ok(())
    }

    pub fn host_and_port(&self) -> String {
        format!("{} port {}", self.host, self.port)
    }

    /// A key that is equal for all connections to one sshd. It includes the route, because networks
    /// behind two bastions may have the same addresses.
    pub fn route_key(&self) -> String {
        match &self.route {
            Route::Direct { .. } => self.host_and_port(),
            Route::Command { expanded, .. } => format!("{} by {expanded}", self.host_and_port()),
            Route::Jump(hop) => format!("{} behind {}", self.host_and_port(), hop.route_key()),
        }
    }

    /// How long the link may be silent.
    pub(super) fn max_silence(&self) -> Duration {
        self.keepalive_interval.saturating_mul(self.keepalive_count + 1)
    }
}

fn checking(raw_options: &RawOptions) -> Result<Checking> {
    use Checking::{AcceptNew, Ask, Off, Strict};
    raw_options.choice(
        "StrictHostKeyChecking",
        Ask,
        &[("yes true", Strict), ("ask", Ask), ("accept-new", AcceptNew), ("no false off", Off)],
    )
}

fn methods(raw_options: &RawOptions) -> Result<Vec<String>> {
    let switches = [
        ("publickey", raw_options.boolean("PubkeyAuthentication", true)?),
        ("password", raw_options.boolean("PasswordAuthentication", true)?),
        (
            "keyboard-interactive",
            raw_options.boolean(
                "KbdInteractiveAuthentication",
                raw_options.boolean("ChallengeResponseAuthentication", true)?,
            )?,
        ),
    ];
    let order = raw_options
        .first("PreferredAuthentications")
        .unwrap_or("publickey,password,keyboard-interactive".into());
    Ok(order
        .split(',')
        .filter(|method| switches.contains(&(method, true)))
        .map(str::to_owned)
        .collect())
}

fn environment(raw_options: &RawOptions) -> Vec<(String, String)> {
    let mut patterns = Vec::<String>::new();
    for pattern in raw_options.all("SendEnv").concat() {
        match pattern.strip_prefix('-') {
            Some(unwanted) => patterns.retain(|earlier| !matches_wildcards(unwanted, earlier)),
            None => patterns.push(pattern),
        }
    }
    let local_variables = std::env::vars_os()
        .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    let sent = local_variables
        .filter(|(name, _)| patterns.iter().any(|pattern| matches_wildcards(pattern, name)));
    let set = raw_options.all("SetEnv").into_iter().next().unwrap_or_default();
    sent.chain(
        set.iter()
            .filter_map(|pair| pair.split_once('='))
            .map(|(name, value)| (name.into(), value.into())),
    )
    .collect()
}

#[cfg(test)]
mod tests;
