//! Becoming another user with sudo.

use muster_tasks::quote;
use secrecy::{ExposeSecret, SecretString};

pub const PROMPT: &str = "muster-asks-sudo-password:";

#[derive(Clone)]
pub struct Sudo {
    pub program: String,
    pub flags: Vec<String>,
    pub user: String,
    pub password: Option<SecretString>,
}

impl Sudo {
    /// What goes before a command, with a space at its end.
    pub fn prefix(&self) -> String {
        let asking =
            if self.password.is_some() { ["-S", "-p", PROMPT].to_vec() } else { vec!["-n"] };
        // Ansible's default flags hold -n, which would forbid the prompt.
        let flags =
            self.flags.iter().map(String::as_str).filter(|flag| !matches!(*flag, "-n" | "-S"));
        let words = [self.program.as_str()]
            .into_iter()
            .chain(flags)
            .chain(asking)
            .chain(["-u", &self.user]);
        words.map(|word| quote(word) + " ").collect()
    }

    pub fn password(&self) -> Option<&str> {
        self.password.as_ref().map(ExposeSecret::expose_secret)
    }

    /// The reason and the remedy, if it was sudo that `said` this.
    pub fn explain(&self, said: &str) -> Option<String> {
        let Self { user, program, .. } = self;
        let says = |words: &[&str]| words.iter().any(|words| said.contains(words));
        if says(&["password is required", "authentication is required"]) {
            Some(format!(
                "sudo wants a password to become {user}; give it with -K or ansible_become_password"
            ))
        } else if says(&["incorrect password"]) {
            Some("sudo refused the password; check -K or ansible_become_password".to_owned())
        } else if says(&["must have a tty"]) {
            Some("sudo's requiretty setting is not supported; turn it off for this user".to_owned())
        } else {
            says(&["sudo", program, "is not allowed to"])
                .then(|| format!("cannot become {user} with {program}: {said}"))
        }
    }
}
