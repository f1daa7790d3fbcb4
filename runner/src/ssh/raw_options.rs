//! OpenSSH's options as they were given, by `ssh`'s flags or in ssh_config, and reading their
//! values.

use std::process::{Command, Stdio};
use std::str::FromStr;
use std::sync::Mutex;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use muster_values::lock;

/// The options that muster's own client accepts. Some only tune the `ssh` program, and no value of
/// those changes which host is reached or trusted.
const KNOWN_OPTIONS: &str = "\
    AddKeysToAgent AddressFamily BatchMode CASignatureAlgorithms CertificateFile \
    ChallengeResponseAuthentication CheckHostIP Ciphers Compression ConnectTimeout \
    ConnectionAttempts ControlMaster ControlPath ControlPersist ForwardAgent ForwardX11 \
    GSSAPIAuthentication GlobalKnownHostsFile HashKnownHosts HostKeyAlgorithms HostKeyAlias \
    HostName IPQoS IdentitiesOnly IdentityAgent IdentityFile KbdInteractiveAuthentication \
    KexAlgorithms LogLevel MACs NumberOfPasswordPrompts PasswordAuthentication Port \
    PreferredAuthentications ProxyCommand ProxyJump PubkeyAcceptedAlgorithms \
    PubkeyAcceptedKeyTypes PubkeyAuthentication RequestTTY RequiredRSASize SendEnv \
    ServerAliveCountMax ServerAliveInterval SetEnv StrictHostKeyChecking TCPKeepAlive Tag \
    UpdateHostKeys User UserKnownHostsFile";

/// The options that need OpenSSH's client unless they are off. Each decides how a host is reached
/// or trusted in a way that only `ssh` implements.
const ONLY_IN_OPENSSH: &str = "\
    BindAddress BindInterface CanonicalizeHostname GSSAPIKeyExchange HostbasedAuthentication \
    KnownHostsCommand NoHostAuthenticationForLocalhost PKCS11Provider ProxyUseFdpass \
    RefuseConnection RemoteForward RevokedHostKeys SecurityKeyProvider VerifyHostKeyDNS";

/// OpenSSH options in the order given. As in OpenSSH, the first value of each counts.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct RawOptions {
    /// Each value is as ssh_config would have it, quotes and all.
    options: Vec<(String, String)>,
    /// The configuration file that `-F` names.
    pub(super) file: Option<String>,
    /// Flags that only `ssh` has.
    other_flags: Vec<String>,
    pub(super) is_for_openssh: bool,
    /// What is run in place of `ssh`.
    program: Option<String>,
}

impl RawOptions {
    pub fn set(&mut self, option: &str, value: &str) {
        let needs_quotes = value.contains([' ', '\t', '"', '\'', '\\', '#']);
        let quoted = || format!("\"{}\"", value.replace('\\', r"\\").replace('"', "\\\""));
        self.add(option, &if needs_quotes { quoted() } else { value.to_owned() });
    }

    /// Adds an option whose value is already `written` in ssh_config's syntax.
    pub fn add(&mut self, option: &str, written: &str) {
        self.options.push((option.into(), written.into()));
    }

    pub fn use_openssh(&mut self) {
        self.is_for_openssh = true;
    }

    pub fn use_program(&mut self, program: String) {
        self.program = Some(program);
        self.use_openssh();
    }

    pub(super) fn program(&self) -> &str {
        self.program.as_deref().unwrap_or("ssh")
    }

    pub fn read_args(&mut self, args: &str) -> Result<()> {
        match &self.read_words(shlex::split(args).context("a quote is not closed")?)?[..] {
            [] => Ok(()),
            [word, ..] => bail!("the ssh argument {word} is not a flag"),
        }
    }

    /// Reads the flags among `words`, and returns the other words.
    pub(super) fn read_words(&mut self, words: Vec<String>) -> Result<Vec<String>> {
        let mut words = words.into_iter();
        let mut operands = Vec::new();
        while let Some(word) = words.next() {
            let Some(mut letters) = word.strip_prefix('-').map(str::chars) else {
                operands.push(word);
                continue;
            };
            while let Some(flag) = letters.next() {
                if !"BbcDEeFIiJLlmoPpRSW".contains(flag) {
                    self.read_switch(flag)?;
                    continue;
                }
                let attached = Some(letters.as_str().to_owned()).filter(|rest| !rest.is_empty());
                let value = attached.or_else(|| words.next());
                self.read_flag(flag, value.with_context(|| format!("-{flag} needs a value"))?)?;
                break;
            }
        }
        Ok(operands)
    }

    fn read_switch(&mut self, flag: char) -> Result<()> {
        match flag {
            '4' => self.set("AddressFamily", "inet"),
            '6' => self.set("AddressFamily", "inet6"),
            // Unlike -o, these flags override an earlier value.
            'A' | 'a' => {
                let value = if flag == 'A' { "yes" } else { "no" };
                self.options.insert(0, ("ForwardAgent".into(), value.into()));
            }
            'K' => self.other_flags.push("-K".into()),
            'C' | 'k' | 'N' | 'q' | 'T' | 't' | 'v' | 'X' | 'x' | 'Y' => {}
            _ => bail!("the ssh argument -{flag} is not supported"),
        }
        Ok(())
    }

    fn read_flag(&mut self, flag: char, value: String) -> Result<()> {
        let options = [
            ('c', "Ciphers"),
            ('i', "IdentityFile"),
            ('J', "ProxyJump"),
            ('l', "User"),
            ('m', "MACs"),
            ('P', "Tag"),
            ('p', "Port"),
        ];
        match (flag, options.iter().find(|(letter, _)| *letter == flag)) {
            (_, Some((_, option))) => self.set(option, &value),
            ('F', _) => self.file = Some(value),
            ('o', _) => {
                let (option, written) = split_line(&value)
                    .with_context(|| format!("the ssh option {value} has no value"))?;
                let mut known_options = KNOWN_OPTIONS.split(' ').chain(ONLY_IN_OPENSSH.split(' '));
                if !known_options.any(|known| known.eq_ignore_ascii_case(option)) {
                    check_with_ssh(&value).with_context(|| format!("the ssh option {option}"))?;
                    self.is_for_openssh = true;
                }
                self.add(option, written);
            }
            _ => self.other_flags.push(format!("-{flag}{value}")),
        }
        Ok(())
    }

    /// Removes `-W %h:%p`, and returns whether it was there.
    pub(super) fn take_forwarding(&mut self) -> bool {
        let index = self
            .other_flags
            .iter()
            .position(|flag| matches!(flag.as_str(), "-W%h:%p" | "-W[%h]:%p"));
        index.map(|index| self.other_flags.remove(index)).is_some()
    }

    /// These options as arguments for `ssh`.
    pub(super) fn arguments(&self) -> Vec<String> {
        let options = self.options.iter().map(|(option, written)| format!("-o{option}={written}"));
        self.file
            .iter()
            .map(|file| format!("-F{file}"))
            .chain(options)
            .chain(self.other_flags.clone())
            .collect()
    }

    pub(super) fn needs_openssh(&self) -> bool {
        let is_on = |option| {
            self.first(option).is_some_and(|value| {
                !matches!(value.to_lowercase().as_str(), "no" | "false" | "none" | "internal")
            })
        };
        let wants_kerberos = self
            .first("PreferredAuthentications")
            .is_some_and(|methods| methods.starts_with("gssapi"));
        let wants_only_certificates = self.first("HostKeyAlgorithms").is_some_and(|list| {
            !list.starts_with(['+', '-', '^']) && list.split(',').all(|name| name.contains("-cert"))
        });
        self.is_for_openssh
            || wants_only_certificates
            || !self.other_flags.is_empty()
            || wants_kerberos
            || ONLY_IN_OPENSSH.split(' ').any(is_on)
    }

    /// Each occurrence of any of `options`, with its value as it is written.
    pub(super) fn written<'a>(&'a self, options: &[&'a str]) -> Vec<(&'a str, &'a str)> {
        let canonical_name =
            |name: &str| options.iter().copied().find(|option| option.eq_ignore_ascii_case(name));
        self.options
            .iter()
            .filter_map(|(name, written)| Some((canonical_name(name)?, written.as_str())))
            .collect()
    }

    /// The words of each occurrence of `option`.
    pub(super) fn all(&self, option: &str) -> Vec<Vec<String>> {
        self.written(&[option])
            .into_iter()
            .map(|(_, written)| words(written).unwrap_or_else(|| vec![written.into()]))
            .collect()
    }

    pub(super) fn first(&self, option: &str) -> Option<String> {
        self.all(option).into_iter().next()?.into_iter().next()
    }

    pub(super) fn number<T: FromStr>(&self, option: &str, default: T) -> Result<T> {
        self.first(option).map_or(Ok(default), |value| {
            value.parse().map_err(|_| anyhow!("{option} cannot be '{value}'"))
        })
    }

    /// Reads a duration. Returns `None` if the option is unset or is `none`.
    pub(super) fn time(&self, option: &str) -> Result<Option<Duration>> {
        let value = self.first(option).filter(|value| value != "none");
        // A duration may have several parts, as in `1m30`.
        let sum = |value: String| {
            (value.to_lowercase().split_inclusive(char::is_alphabetic))
                .map(muster_values::duration)
                .sum::<Result<_>>()
                .context(option.to_owned())
        };
        value.map(sum).transpose()
    }

    pub(super) fn choice<T: Copy>(
        &self,
        option: &str,
        default: T,
        choices: &[(&str, T)],
    ) -> Result<T> {
        let Some(value) = self.first(option) else { return Ok(default) };
        let found = choices.iter().find(|(spellings, _)| {
            spellings.split(' ').any(|word| word.eq_ignore_ascii_case(&value))
        });
        found.map(|(_, choice)| *choice).with_context(|| format!("{option} cannot be '{value}'"))
    }

    pub(super) fn boolean(&self, option: &str, default: bool) -> Result<bool> {
        self.choice(option, default, &[("yes true unbound host-bound", true), ("no false", false)])
    }
}

/// Has `ssh` validate `option`, so that a misspelt one is reported where it is written, before any
/// host is contacted.
fn check_with_ssh(option: &str) -> Result<()> {
    static VALID_OPTIONS: Mutex<Vec<String>> = Mutex::new(Vec::new());
    let mut valid_options = lock(&VALID_OPTIONS);
    if !cfg!(fuzzing) && !valid_options.iter().any(|known| known == option) {
        let output = Command::new("ssh")
            .args(["-G", "-Fnone", "-o", option, "localhost"])
            .stdin(Stdio::null())
            .output();
        let output = output.context("it needs OpenSSH's ssh, which did not run")?;
        ensure!(
            output.status.success(),
            "ssh says: {}",
            String::from_utf8_lossy(&output.stderr).trim()
        );
        valid_options.push(option.into());
    }
    Ok(())
}

/// Splits a line into its keyword and its value, which an `=` may separate.
pub(super) fn split_line(line: &str) -> Option<(&str, &str)> {
    let (keyword, rest) = line.trim().split_at(line.trim().find(['=', ' ', '\t'])?);
    let rest = rest.trim_start();
    Some((keyword, rest.strip_prefix('=').unwrap_or(rest).trim_start()))
        .filter(|(_, rest)| !rest.is_empty())
}

/// Splits a value into words. Unlike a shell, OpenSSH keeps a backslash that escapes nothing, as in
/// `DOMAIN\user`. Returns `None` if a quote is not closed.
pub(super) fn words(written: &str) -> Option<Vec<String>> {
    let mut characters = written.chars().peekable();
    let mut words = Vec::new();
    loop {
        while characters.next_if(|c| matches!(c, ' ' | '\t')).is_some() {}
        if characters.peek().is_none_or(|c| *c == '#') {
            return Some(words);
        }
        let mut word = String::new();
        let mut quote = None;
        while let Some(character) =
            characters.next_if(|c| quote.is_some() || !matches!(c, ' ' | '\t'))
        {
            match character {
                '\\' => word.push(
                    characters
                        .next_if(|c| matches!(c, '\\' | '"' | '\'') || *c == ' ' && quote.is_none())
                        .unwrap_or('\\'),
                ),
                '"' | '\'' if quote.is_none() => quote = Some(character),
                _ if quote == Some(character) => quote = None,
                _ => word.push(character),
            }
        }
        words.push(quote.is_none().then_some(word)?);
    }
}
