//! Getting passwords and other answers from the operator.

use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use muster_inventory::Password;
use secrecy::SecretString;

/// Asks on the terminal without echo. With no terminal, reads a line of standard input, as Ansible does.
pub fn password(prompt: &str) -> Result<SecretString> {
    if std::fs::File::open("/dev/tty").is_err() {
        return line(prompt).map(SecretString::from);
    }
    Ok(rpassword::prompt_password(prompt).context("cannot read the password")?.into())
}

/// Reads a file, runs it if it is a program, or reads standard input for `-`.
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
