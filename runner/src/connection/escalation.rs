//! Becoming another user with sudo, su or doas.

use anyhow::{Result, anyhow, bail, ensure};
use muster_tasks::quote;
use secrecy::{ExposeSecret, SecretString};

use super::sources::short_name;

const SUDO_PROMPT: &str = "muster-asks-sudo-password:";
/// Printed on standard error, to separate the login's output from the become method's.
const START_MARKER: &str = "muster-becomes";
/// sudo's short options that take a value, which is the rest of their word.
const SUDO_OPTIONS_WITH_VALUES: &str = "aCcDghpRrTtUu";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Method {
    Sudo,
    Su,
    Doas,
}

impl Method {
    pub fn named(name: &str) -> Result<Self> {
        Ok(match short_name(name) {
            "sudo" => Self::Sudo,
            "su" => Self::Su,
            "doas" | "community.general.doas" => Self::Doas,
            other => bail!("the become method {other} is not supported; use sudo, su or doas"),
        })
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Sudo => "sudo",
            Self::Su => "su",
            Self::Doas => "doas",
        }
    }

    pub fn default_flags(self) -> &'static str {
        if self == Self::Sudo { "-H -S -n" } else { "" }
    }
}

/// Whether the become method needs a terminal besides the three standard streams.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Terminal {
    #[default]
    None,
    /// The method requires a terminal, but reads nothing from it.
    Attached,
    /// The method reads the password from a terminal.
    ForPassword,
}

#[derive(Clone)]
pub struct Escalation {
    pub method: Method,
    /// The become executable. As in Ansible, this is shell text.
    pub program: String,
    /// The executable's flags, also as shell text.
    pub flags: String,
    pub user: String,
    pub password: Option<SecretString>,
}

/// The error that says that the become method works only on a terminal.
#[derive(Debug, thiserror::Error)]
#[error("{reason}")]
pub struct WantsTerminal {
    pub terminal: Terminal,
    reason: String,
}

impl Escalation {
    pub fn password(&self) -> Option<&str> {
        self.password.as_ref().map(ExposeSecret::expose_secret)
    }

    /// The prefix that runs a command as the user where no password can be given. It ends with a
    /// space.
    pub fn prefix(&self) -> Result<String> {
        ensure!(self.method != Method::Su, "su cannot do this; use sudo or doas");
        Ok(format!("{} -n -u {} ", self.program, quote(&self.user)))
    }

    /// Shell text that runs `command` as the user, on the same three streams.
    ///
    /// A terminal from sshd would merge and rewrite those streams, so `script` makes a separate
    /// one. The become method has it as its controlling terminal, and what is written there joins
    /// standard error.
    pub fn command_line(&self, command: &str, terminal: Terminal) -> String {
        let start = format!("{}echo {START_MARKER} >&2", include_str!("english.sh"));
        let become_command = self.become_command(command, terminal);
        let password_feeder = match terminal {
            Terminal::None => return format!("{start}; {become_command}"),
            Terminal::Attached => ":",
            Terminal::ForPassword => r#"{ IFS= read -r line; printf '%s\n' "$line"; }"#,
        };
        let inside = quote(&format!("{{ {become_command}; }} <&7 >&8 2>&9 7<&- 8>&- 9>&-"));
        let script = format!("SHELL=/bin/sh script -qc {inside} /dev/null >&2");
        format!("{start}; exec 7<&0 8>&1 9>&2; {password_feeder} | {script}")
    }

    fn become_command(&self, command: &str, terminal: Terminal) -> String {
        let Self { program, flags, .. } = self;
        let user = quote(&self.user);
        let arguments = match self.method {
            Method::Sudo if self.password.is_some() => {
                format!("{} -S -p {SUDO_PROMPT} -u {user} {command}", flags_for_prompt(flags))
            }
            Method::Doas if terminal != Terminal::ForPassword => {
                format!("{flags} -n -u {user} {command}")
            }
            Method::Sudo | Method::Doas => format!("{flags} -u {user} {command}"),
            Method::Su => format!("{flags} {user} -c {}", quote(&format!("exec {command}"))),
        };
        // `exec` would take an assignment for a program's name, and would end a list at its first
        // command.
        let is_one_command = !program.contains(['=', ';', '&', '|', '(', '\n']);
        format!("{}{program} {arguments}", if is_one_command { "exec " } else { "" })
    }

    /// Counts the password prompts in `output`, which is all of standard error so far.
    pub fn prompts(&self, output: &str) -> usize {
        let output = output.split_once(START_MARKER).map_or("", |(_, rest)| rest);
        let last_line = output.rsplit('\n').next().unwrap_or_default().trim_end_matches(' ');
        let is_prompt = last_line.ends_with([':', '：']);
        match (self.method, &self.password) {
            (Method::Sudo, Some(_)) => output.matches(SUDO_PROMPT).count(),
            // A PAM module may word the prompt in its own way. Neither su nor doas asks twice.
            (_, Some(_)) => is_prompt.into(),
            (_, None) => (is_prompt && last_line.contains("assword")).into(),
        }
    }

    /// The error for a password that was refused, or that was needed and not given.
    pub fn password_error(&self) -> anyhow::Error {
        let Self { program, user, .. } = self;
        match self.password {
            Some(_) => {
                anyhow!("{program} refused the password; check -K or ansible_become_password")
            }
            None => anyhow!(
                "{program} wants a password to become {user}; give it with -K or ansible_become_password"
            ),
        }
    }

    /// Works out from the become method's `output` why it started no shell.
    pub fn failure_reason(&self, output: &str, terminal: Terminal) -> anyhow::Error {
        let Self { user, program, .. } = self;
        let after_login = output.split_once(START_MARKER).map_or(output, |(_, rest)| rest);
        let output = muster_tasks::last_lines(&after_login.replace(SUDO_PROMPT, ""), 4);
        let mentions = |phrases: &[&str]| phrases.iter().any(|phrase| output.contains(phrase));
        let wants_password = mentions(&[
            "password is required",
            "terminal is required",
            "no tty present",
            // Older sudo-rs prints this when it has no terminal to ask on.
            "incorrect authentication attempts",
            "authentication is required",
            "Authentication required",
            "Authorization required",
        ]);
        let reason = format!("cannot become {user} with {program}: {output}");
        let can_use_terminal = self.method != Method::Sudo && self.password.is_some();
        if terminal == Terminal::None && mentions(&["must have a tty"]) {
            WantsTerminal { terminal: Terminal::Attached, reason }.into()
        } else if terminal == Terminal::None && wants_password && can_use_terminal {
            WantsTerminal { terminal: Terminal::ForPassword, reason }.into()
        } else if wants_password || mentions(&["incorrect password", "Authentication fail"]) {
            self.password_error()
        } else if terminal != Terminal::None && mentions(&["script: "]) {
            anyhow!(
                "{program} wants a terminal, and that takes util-linux's script on the host: {output}"
            )
        } else {
            anyhow::Error::msg(reason)
        }
    }
}

/// sudo's flags without `-n`, which forbids the prompt, and without `-S`, which muster adds itself.
fn flags_for_prompt(flags: &str) -> String {
    let without_n_and_s = |word: String| match word.strip_prefix('-') {
        Some("-non-interactive" | "-stdin") => None,
        Some(letters) if !letters.starts_with('-') => {
            let first_with_value = letters.find(|letter| SUDO_OPTIONS_WITH_VALUES.contains(letter));
            let (switches, rest) = letters.split_at(first_with_value.unwrap_or(letters.len()));
            Some(format!("-{}{rest}", switches.replace(['n', 'S'], ""))).filter(|word| word != "-")
        }
        _ => Some(word),
    };
    let words = shlex::split(flags).unwrap_or_default().into_iter().filter_map(without_n_and_s);
    words.map(|word| quote(&word)).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sudo_may_ask_for_a_password_however_n_is_spelt() {
        for (flags, expected) in [
            ("-H -S -n", "'-H'"),
            ("-Hn --non-interactive --stdin", "'-H'"),
            ("-nEgnogroup --preserve-env=n", "'-Egnogroup' '--preserve-env=n'"),
            ("-g 'no body'", "'-g' 'no body'"),
        ] {
            assert_eq!(flags_for_prompt(flags), expected);
        }
    }
}
