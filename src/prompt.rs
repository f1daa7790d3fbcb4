//! Getting passwords and other answers from the operator.

use std::io::{IsTerminal, Write};
use std::path::Path;
use std::pin::Pin;

use anyhow::{Context, Result, ensure};
use muster_inventory::Password;
use muster_modules::Operator;
use secrecy::{ExposeSecret, SecretString};

use crate::output;

/// Asks on the terminal without echo. With no terminal, reads a line of standard input, as Ansible
/// does.
pub fn password(prompt: &str) -> Result<SecretString> {
    if std::fs::File::open("/dev/tty").is_err() {
        return line(prompt).map(SecretString::from);
    }
    Ok(rpassword::prompt_password(prompt).context("cannot read the password")?.into())
}

/// Reads a password from a file, from the file's output if it is executable, or from standard input
/// for `-`.
pub fn password_file(path: &Path) -> Result<SecretString> {
    Password::read(path, None)?.to_text()
}

/// Asks on standard error and reads one line of standard input.
pub fn line(prompt: &str) -> Result<String> {
    write!(std::io::stderr(), "{prompt}")?;
    let mut answer = String::new();
    let length = std::io::stdin().read_line(&mut answer)?;
    ensure!(length > 0, "there is no terminal or input to answer `{}`", prompt.trim_end());
    answer.truncate(answer.trim_end_matches(['\r', '\n']).len());
    Ok(answer)
}

/// Asks a yes-or-no question, and fails unless the answer is yes.
pub fn confirm(question: &str) -> Result<()> {
    let answer = line(&format!("{} [y/N] ", output::printable(question))).ok();
    let answer =
        answer.context("there is nobody to ask, so nothing was changed; --yes goes ahead")?;
    ensure!(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"), "nothing was changed");
    Ok(())
}

/// Like [`confirm`], once everything that the run has reported so far is on the screen.
pub fn confirm_during_run(question: &str) -> Result<()> {
    output::flush();
    output::without_progress(|| confirm(question))
}

/// Asks a question for SSH on the terminal, or through `SSH_ASKPASS` if `SSH_ASKPASS_REQUIRE` says
/// so.
pub fn for_ssh(question: &str, echo: bool) -> Option<String> {
    let question = output::printable(question);
    let uses_askpass = std::env::var("SSH_ASKPASS_REQUIRE")
        .is_ok_and(|value| value == "force" || value == "prefer");
    if let Some(program) = std::env::var_os("SSH_ASKPASS").filter(|_| uses_askpass) {
        let output = std::process::Command::new(program)
            .arg(question)
            .output()
            .ok()
            .filter(|output| output.status.success())?;
        return Some(
            String::from_utf8_lossy(&output.stdout).lines().next().unwrap_or_default().to_owned(),
        );
    }
    if !std::io::stdin().is_terminal() || !std::io::stderr().is_terminal() {
        return None;
    }
    output::without_progress(|| {
        if echo {
            line(&question).ok()
        } else {
            password(&question).ok().map(|typed| typed.expose_secret().to_owned())
        }
    })
}

/// Puts a playbook's questions to the operator on another thread, so that a timeout or a signal
/// need not wait for the answer.
pub struct Terminal;

async fn on_blocking_thread<T: Send + 'static>(
    ask: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(|| output::without_progress(ask)).await?
}

impl Operator for Terminal {
    fn ask(
        &self,
        question: String,
        echo: bool,
    ) -> Pin<Box<dyn Future<Output = Result<Option<String>>>>> {
        let question = output::printable(&question);
        Box::pin(on_blocking_thread(move || match (std::io::stdin().is_terminal(), echo) {
            (false, _) => Ok(None),
            (true, true) => line(&question).map(Some),
            (true, false) => Ok(Some(password(&question)?.expose_secret().to_owned())),
        }))
    }

    fn ask_without_terminal(
        &self,
        question: String,
    ) -> Pin<Box<dyn Future<Output = Result<String>>>> {
        Box::pin(on_blocking_thread(move || line(&output::printable(&question))))
    }
}
