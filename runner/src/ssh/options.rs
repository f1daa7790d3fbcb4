//! OpenSSH's options, as Ansible's `ssh_args`, `ssh_common_args` and `ssh_extra_args` give them.

use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use muster_tasks::quote;
use russh::keys::PublicKey;
use secrecy::SecretString;

use super::algorithms::Algorithms;
use crate::connection::local_user;

const UNDERSTOOD: &[&str] = &[
    "AddressFamily",
    "Ciphers",
    "ConnectTimeout",
    "GlobalKnownHostsFile",
    "HashKnownHosts",
    "HostKeyAlgorithms",
    "HostKeyAlias",
    "HostName",
    "IdentitiesOnly",
    "IdentityAgent",
    "IdentityFile",
    "KbdInteractiveAuthentication",
    "KexAlgorithms",
    "MACs",
    "PasswordAuthentication",
    "Port",
    "PreferredAuthentications",
    "ProxyCommand",
    "ProxyJump",
    "PubkeyAuthentication",
    "ServerAliveCountMax",
    "ServerAliveInterval",
    "StrictHostKeyChecking",
    "User",
    "UserKnownHostsFile",
];

/// These tune the `ssh` program, or offer what no task uses; no value of theirs changes which host
/// is reached or trusted.
const WITHOUT_EFFECT: &[&str] = &[
    "AddKeysToAgent",
    "BatchMode",
    "ChallengeResponseAuthentication",
    "CheckHostIP",
    "Compression",
    "ConnectionAttempts",
    "ControlMaster",
    "ControlPath",
    "ControlPersist",
    "ForwardAgent",
    "ForwardX11",
    "GSSAPIAuthentication",
    "IPQoS",
    "LogLevel",
    "NumberOfPasswordPrompts",
    "PubkeyAcceptedAlgorithms",
    "PubkeyAcceptedKeyTypes",
    "RequestTTY",
    "TCPKeepAlive",
    "UpdateHostKeys",
    "VerifyHostKeyDNS",
];

const DEFAULT_KEYS: &str = "~/.ssh/id_ed25519 ~/.ssh/id_ecdsa ~/.ssh/id_rsa";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Checking {
    Strict,
    AcceptNew,
    Off,
}

#[derive(Clone)]
pub struct Options {
    pub host: String,
    pub port: u16,
    pub user: String,
    pub password: Option<SecretString>,
    /// `Some(true)` for IPv4 only, `Some(false)` for IPv6 only.
    pub only_ipv4: Option<bool>,
    /// For `sh -c`, with its tokens expanded.
    pub proxy_command: Option<String>,
    pub connect_timeout: Duration,
    pub keepalive_interval: Option<Duration>,
    pub keepalive_count: usize,
    pub algorithms: Algorithms,

    pub checking: Checking,
    /// What the host is called in known_hosts.
    pub known_as: String,
    /// New keys go into the first.
    pub user_known_hosts: Vec<PathBuf>,
    pub global_known_hosts: Vec<PathBuf>,
    pub hash_known_hosts: bool,
    /// If there are any, the host must have one of them, whatever the files and the checking say.
    pub pinned_keys: Vec<PublicKey>,

    /// By their names in the protocol, in the order in which to try them.
    pub methods: Vec<String>,
    pub identity_files: Vec<PathBuf>,
    pub identities_only: bool,
    pub agent: Option<PathBuf>,
    /// The options that all of this was made from.
    pub asked: Vec<(&'static str, String)>,
}

impl Options {
    /// Equal for two that would log in alike.
    pub fn identity(&self) -> (&str, &[(&'static str, String)], Option<&str>) {
        (&self.host, &self.asked, self.password.as_ref().map(secrecy::ExposeSecret::expose_secret))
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
}

/// Options in the order given. As in OpenSSH, the first value of each counts.
#[derive(Default)]
pub struct OptionsBuilder(Vec<(&'static str, String)>);

impl OptionsBuilder {
    pub fn set(&mut self, option: &'static str, value: &str) {
        self.0.push((option, value.to_owned()));
    }

    pub fn read_args(&mut self, args: &str) -> Result<()> {
        let mut words = shlex::split(args).context("a quote is not closed")?.into_iter();
        while let Some(word) = words.next() {
            let (flag, attached) = word.split_at_checked(2).unwrap_or((&word, ""));
            let mut value = || match attached {
                "" => words.next().with_context(|| format!("{flag} needs a value")),
                _ => Ok(attached.to_owned()),
            };
            match flag {
                "-o" => self.read_option(&value()?)?,
                "-i" => self.set("IdentityFile", &value()?),
                "-J" => self.set("ProxyJump", &value()?),
                "-l" => self.set("User", &value()?),
                "-p" => self.set("Port", &value()?),
                "-4" if attached.is_empty() => self.set("AddressFamily", "inet"),
                "-6" if attached.is_empty() => self.set("AddressFamily", "inet6"),
                "-F" if matches!(value()?.as_str(), "none" | "/dev/null") => {}
                _ if word
                    .strip_prefix('-')
                    .is_some_and(|flags| flags.chars().all(|flag| "AaCqTtvx".contains(flag))) => {}
                _ => bail!("the ssh argument {word} is not supported"),
            }
        }
        Ok(())
    }

    fn read_option(&mut self, option: &str) -> Result<()> {
        let (name, value) = (option.trim().split_once(['=', ' ', '\t']))
            .with_context(|| format!("the ssh option {option} has no value"))?;
        let find = |names: &[&'static str]| {
            names.iter().copied().find(|known| known.eq_ignore_ascii_case(name))
        };
        match find(UNDERSTOOD) {
            Some(name) => self.set(name, value.trim_start_matches(['=', ' ', '\t'])),
            None if find(WITHOUT_EFFECT).is_some() => {}
            None => bail!("the ssh option {name} is not supported"),
        }
        Ok(())
    }

    fn all(&self, option: &'static str) -> impl Iterator<Item = &str> {
        self.0.iter().filter(move |(name, _)| *name == option).map(|(_, value)| value.as_str())
    }

    fn first(&self, option: &'static str) -> Option<&str> {
        self.all(option).next().map(unquote)
    }

    fn number<T: FromStr>(&self, option: &'static str, default: T) -> Result<T> {
        let parse =
            |value: &str| value.parse().map_err(|_| anyhow!("{option} cannot be '{value}'"));
        self.first(option).map_or(Ok(default), parse)
    }

    fn choice<T: Copy>(
        &self,
        option: &'static str,
        default: T,
        choices: &[(&str, T)],
    ) -> Result<T> {
        let Some(value) = self.first(option) else {
            return Ok(default);
        };
        let found = choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(value));
        found.map(|(_, choice)| *choice).with_context(|| format!("{option} cannot be '{value}'"))
    }

    fn yes(&self, option: &'static str, default: bool) -> Result<bool> {
        self.choice(
            option,
            default,
            &[("yes", true), ("true", true), ("no", false), ("false", false)],
        )
    }

    pub fn build(&self, name: &str, password: Option<SecretString>) -> Result<Options> {
        let host =
            self.first("HostName").map_or_else(|| name.to_owned(), |host| host.replace("%h", name));
        let host = host.trim_matches(['[', ']']).to_owned();
        let user = self.first("User").map(str::to_owned).or_else(local_user);
        let tokens = Tokens {
            name,
            host: &host,
            port: self.number("Port", 22)?,
            user: &user.context("set ansible_user")?,
        };
        let paths = |list: &str| -> Result<Vec<PathBuf>> {
            let words = shlex::split(list).context("a quote is not closed")?;
            words.iter().filter(|word| *word != "none").map(|word| tokens.path(word)).collect()
        };
        let files = |option, default| paths(self.all(option).next().unwrap_or(default));
        let identity_files: Vec<_> = self
            .all("IdentityFile")
            .map(|path| tokens.path(unquote(path)))
            .collect::<Result<_>>()?;
        let keepalive: u32 = self.number("ServerAliveInterval", 10)?;
        Ok(Options {
            asked: self.0.clone(),
            port: tokens.port,
            user: tokens.user.to_owned(),
            password,
            only_ipv4: self.choice(
                "AddressFamily",
                None,
                &[("any", None), ("inet", Some(true)), ("inet6", Some(false))],
            )?,
            proxy_command: self.proxy_command(&tokens)?,
            connect_timeout: Duration::from_secs(
                self.number::<u32>("ConnectTimeout", 10)?.max(1).into(),
            ),
            keepalive_interval: (keepalive > 0).then(|| Duration::from_secs(keepalive.into())),
            keepalive_count: self.number("ServerAliveCountMax", 3)?,
            algorithms: Algorithms::choose(|option| self.first(option))?,
            checking: self.checking()?,
            known_as: match (self.first("HostKeyAlias"), tokens.port) {
                (Some(alias), _) => alias.to_lowercase(),
                (None, 22) => host.to_lowercase(),
                (None, port) => format!("[{}]:{port}", host.to_lowercase()),
            },
            user_known_hosts: files(
                "UserKnownHostsFile",
                "~/.ssh/known_hosts ~/.ssh/known_hosts2",
            )?,
            global_known_hosts: files("GlobalKnownHostsFile", "/etc/ssh/ssh_known_hosts")?,
            hash_known_hosts: self.yes("HashKnownHosts", false)?,
            pinned_keys: Vec::new(),
            methods: self.methods()?,
            identity_files: if identity_files.is_empty() {
                paths(DEFAULT_KEYS)?.into_iter().filter(|path| path.exists()).collect()
            } else {
                identity_files
            },
            identities_only: self.yes("IdentitiesOnly", false)?,
            agent: match self.first("IdentityAgent") {
                None | Some("SSH_AUTH_SOCK") => {
                    std::env::var_os("SSH_AUTH_SOCK").map(PathBuf::from)
                }
                Some("none") => None,
                Some(path) => Some(tokens.path(path)?),
            },
            host,
        })
    }

    fn checking(&self) -> Result<Checking> {
        use Checking::{AcceptNew, Off, Strict};
        let choices = [
            ("yes", Strict),
            ("true", Strict),
            ("ask", Strict),
            ("accept-new", AcceptNew),
            ("no", Off),
            ("false", Off),
            ("off", Off),
        ];
        self.choice("StrictHostKeyChecking", Strict, &choices)
    }

    fn methods(&self) -> Result<Vec<String>> {
        let switches = [
            ("publickey", self.yes("PubkeyAuthentication", true)?),
            ("password", self.yes("PasswordAuthentication", true)?),
            ("keyboard-interactive", self.yes("KbdInteractiveAuthentication", true)?),
        ];
        let order = self
            .first("PreferredAuthentications")
            .unwrap_or("publickey,password,keyboard-interactive");
        Ok(order
            .split(',')
            .filter(|method| switches.contains(&(method, true)))
            .map(str::to_owned)
            .collect())
    }

    fn proxy_command(&self, tokens: &Tokens<'_>) -> Result<Option<String>> {
        let proxy = self.0.iter().find(|(name, _)| matches!(*name, "ProxyCommand" | "ProxyJump"));
        let command = match proxy {
            None => return Ok(None),
            Some((_, value)) if value == "none" => return Ok(None),
            Some(("ProxyCommand", command)) => command.clone(),
            // This is what OpenSSH itself makes of a jump.
            Some((_, jumps)) => {
                let (earlier, last) =
                    unquote(jumps).rsplit_once(',').unwrap_or(("none", unquote(jumps)));
                let last = quote(&format!("ssh://{}", last.trim_start_matches("ssh://")));
                let earlier = if earlier == "none" {
                    String::new()
                } else {
                    format!("-J {} ", quote(earlier))
                };
                format!("ssh -o BatchMode=yes {earlier}-W '[%h]:%p' {last}")
            }
        };
        // They are pasted into shell text, and an inventory may come from a cloud's tags.
        let plain = |c: char| c.is_ascii_alphanumeric() || "._-:@".contains(c);
        for word in [tokens.name, tokens.host, tokens.user] {
            if word.starts_with('-') || !word.chars().all(plain) {
                bail!("'{word}' has characters that are not safe in a ProxyCommand");
            }
        }
        tokens.expand(&command).map(Some)
    }
}

fn unquote(value: &str) -> &str {
    value.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(value)
}

struct Tokens<'a> {
    name: &'a str,
    host: &'a str,
    port: u16,
    user: &'a str,
}

impl Tokens<'_> {
    fn expand(&self, text: &str) -> Result<String> {
        let mut expanded = String::new();
        let mut characters = text.chars();
        while let Some(character) = characters.next() {
            if character != '%' {
                expanded.push(character);
                continue;
            }
            match characters.next() {
                Some('%') => expanded.push('%'),
                Some('d') => expanded += &home(),
                Some('h') => expanded += self.host,
                Some('n') => expanded += self.name,
                Some('p') => expanded += &self.port.to_string(),
                Some('r') => expanded += self.user,
                Some('u') => expanded += &local_user().unwrap_or_default(),
                other => bail!("the token %{} is not supported", other.unwrap_or(' ')),
            }
        }
        Ok(expanded)
    }

    fn path(&self, path: &str) -> Result<PathBuf> {
        let path = self.expand(path)?;
        Ok(path
            .strip_prefix("~/")
            .map_or_else(|| PathBuf::from(&path), |rest| PathBuf::from(home()).join(rest)))
    }
}

fn home() -> String {
    std::env::home_dir().unwrap_or_default().to_string_lossy().into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn options(args: &str) -> Result<Options> {
        let mut builder = OptionsBuilder::default();
        builder.read_args(args)?;
        builder.build("W1.example.com", None)
    }

    #[test]
    fn the_first_value_counts_in_any_spelling() {
        let args = "-C -o ControlMaster=auto -oport=2222 -o 'User ops' -p 22 -l root \
                    -o StrictHostKeyChecking=accept-new -o 'UserKnownHostsFile=/a \"/b c\"' -i '/k/%r key'";
        let options = options(args).unwrap();
        assert_eq!((options.port, options.user.as_str()), (2222, "ops"));
        assert_eq!(options.checking, Checking::AcceptNew);
        assert_eq!(options.known_as, "[w1.example.com]:2222");
        assert_eq!(options.user_known_hosts, ["/a", "/b c"].map(PathBuf::from));
        assert_eq!(options.identity_files, [PathBuf::from("/k/ops key")]);
    }

    #[test]
    fn a_proxy_gets_the_host_and_port() {
        let proxy = |args| options(args).unwrap().proxy_command.unwrap();
        assert_eq!(proxy(r#"-o ProxyCommand="ssh -W %h:%p b""#), "ssh -W W1.example.com:22 b");
        assert_eq!(
            proxy("-J a,me@b:23"),
            "ssh -o BatchMode=yes -J 'a' -W '[W1.example.com]:22' 'ssh://me@b:23'"
        );
    }

    #[test]
    fn what_is_not_supported_is_refused_by_name() {
        for (args, named) in [
            ("-o PKCS11Provider=x", "PKCS11Provider"),
            ("-F ssh.cfg", "-F"),
            ("-o StrictHostKeyChecking=maybe", "maybe"),
            ("-o Ciphers=rot13", "rot13"),
            ("-p 70000", "70000"),
            ("-l 'a;b' -J bastion", "a;b"),
        ] {
            let error = format!("{:#}", options(args).err().unwrap());
            assert!(error.contains(named), "{args}: {error}");
        }
    }
}
