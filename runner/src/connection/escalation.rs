//! Becoming another user with sudo, su or doas.

use anyhow::{Result, bail, ensure};
use muster_tasks::quote;
use secrecy::{ExposeSecret, SecretString};

const SUDO_PROMPT: &str = "muster-asks-sudo-password:";
/// On standard error, after all that the login prints.
const BEGINS: &str = "muster-becomes";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Method {
    Sudo,
    Su,
    Doas,
}

impl Method {
    pub fn named(name: &str) -> Result<Self> {
        Ok(match name {
            "sudo" => Self::Sudo,
            "su" => Self::Su,
            "doas" => Self::Doas,
            _ => bail!("the become method {name} is not supported; use sudo, su or doas"),
        })
    }
}

#[derive(Clone)]
pub struct Escalation {
    pub method: Method,
    pub program: String,
    pub flags: Vec<String>,
    pub user: String,
    pub password: Option<SecretString>,
}

/// The method will work only on a terminal.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct WantsTerminal(String);

impl Escalation {
    pub fn password(&self) -> Option<&str> {
        self.password.as_ref().map(ExposeSecret::expose_secret)
    }

    fn words(&self, own: &[&str]) -> String {
        // Ansible's default flags hold -n, which would forbid the prompt.
        let flags =
            self.flags.iter().map(String::as_str).filter(|flag| !matches!(*flag, "-n" | "-S"));
        [self.program.as_str()]
            .into_iter()
            .chain(flags)
            .chain(own.iter().copied())
            .map(|word| quote(word) + " ")
            .collect()
    }

    /// What goes before a command, with a space at its end, where nobody can give a password.
    pub fn prefix(&self) -> Result<String> {
        ensure!(self.method != Method::Su, "su cannot do this; use sudo or doas");
        Ok(self.words(&["-n", "-u", &self.user]))
    }

    /// Shell text that runs `command` as the user, on the same three streams.
    ///
    /// A terminal from sshd would merge and rewrite those, so `script` makes one on the side: the method has it as its
    /// controlling terminal, and what is written there joins standard error.
    pub fn line(&self, command: &str, on_terminal: bool) -> String {
        let user = self.user.as_str();
        let becoming = match self.method {
            Method::Sudo if self.password.is_some() => {
                self.words(&["-S", "-p", SUDO_PROMPT, "-u", user]) + command
            }
            Method::Doas if on_terminal => self.words(&["-u", user]) + command,
            Method::Sudo | Method::Doas => self.words(&["-n", "-u", user]) + command,
            Method::Su => self.words(&[user, "-c", &format!("exec {command}")]),
        };
        if !on_terminal {
            return format!("echo {BEGINS} >&2; exec {becoming}");
        }
        let typist = if self.is_typed(true) {
            r#"{ IFS= read -r line; printf '%s\n' "$line"; }"#
        } else {
            ":"
        };
        let inside = quote(&format!("exec {becoming} <&7 >&8 2>&9 7<&- 8>&- 9>&-"));
        format!(
            "echo {BEGINS} >&2; exec 7<&0 8>&1 9>&2; {typist} | SHELL=/bin/sh script -qc {inside} /dev/null >&2"
        )
    }

    /// Whether the password goes to the terminal, which then waits for a line whether it was asked for or not.
    pub fn is_typed(&self, on_terminal: bool) -> bool {
        on_terminal && self.method == Method::Doas
    }

    /// How many times the password has been asked for, by all of standard error so far.
    pub fn prompts(&self, said: &str) -> usize {
        let said = said.split_once(BEGINS).map_or("", |(_, said)| said);
        match self.method {
            Method::Sudo => said.matches(SUDO_PROMPT).count(),
            // It is in the host's language, and neither asks twice.
            _ if self.password.is_some() => {
                said.trim_end_matches(' ').ends_with([':', '：']).into()
            }
            _ => said.trim_end_matches(' ').ends_with("assword:").into(),
        }
    }

    /// If it was given and asked for again, or not given.
    pub fn password_fault(&self) -> anyhow::Error {
        let Self { program, user, .. } = self;
        match self.password {
            Some(_) => anyhow::anyhow!(
                "{program} refused the password; check -K or ansible_become_password"
            ),
            None => anyhow::anyhow!(
                "{program} wants a password to become {user}; give it with -K or ansible_become_password"
            ),
        }
    }

    /// Why there is no shell, by all that was `said`.
    pub fn refusal(&self, said: &str, on_terminal: bool) -> anyhow::Error {
        let Self { user, program, .. } = self;
        let said = muster_tasks::last_lines(
            &said.split_once(BEGINS).map_or(said, |(_, said)| said).replace(SUDO_PROMPT, ""),
            4,
        );
        let says = |words: &[&str]| words.iter().any(|words| said.contains(words));
        let wants_password = says(&[
            "password is required",
            "authentication is required",
            "Authentication required",
            "Authorization required",
        ]);
        let reason = format!("cannot become {user} with {program}: {said}");
        if !on_terminal
            && (says(&["must have a tty"])
                || wants_password && self.method == Method::Doas && self.password.is_some())
        {
            WantsTerminal(reason).into()
        } else if wants_password || says(&["incorrect password", "Authentication fail"]) {
            self.password_fault()
        } else if on_terminal && says(&["script: "]) {
            anyhow::anyhow!(
                "{program} wants a terminal, and that takes util-linux's script on the host: {said}"
            )
        } else {
            anyhow::Error::msg(reason)
        }
    }
}
