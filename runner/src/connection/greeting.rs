//! Turns a new login into a POSIX shell of the right user, and sends that shell its code.

use std::time::Duration;

use anyhow::{Result, ensure};
use memchr::memmem;
use muster_tasks::{Unreachable, last_lines};
use tokio::time::timeout;

use super::escalation::{Escalation, Terminal};
use super::frame::escape;
use super::process::{Process, Stream};

/// The command that starts a POSIX shell. The login shell must parse it, and may be csh or fish, so
/// it is one line with no backslash. Its variables have braces, because `sudo -i` would expand them
/// otherwise. It prints `GREETING` from two pieces, so that an error which quotes the command does
/// not contain the greeting. It runs only a line that is marked as code, so a password that nothing
/// else has read is dropped.
pub const BOOTSTRAP: &str = concat!(
    "/bin/sh -c 'printf %s-%s muster ready; while IFS= read -r line; do ",
    r#"case ${line} in muster-code:*) eval "$(printf %b "${line#*:}")"; exit;; esac; done'"#,
);
const GREETING: &[u8] = b"muster-ready";

/// Waits for the greeting, becomes the other user if there is one, and sends `code`. `process` must
/// be running [`BOOTSTRAP`].
pub async fn run_code(
    process: &mut Process,
    code: &str,
    become_with: Option<(&Escalation, Terminal)>,
) -> Result<()> {
    await_greeting(process, None).await?;
    if let Some((escalation, terminal)) = become_with {
        send_code(process, &escalation.command_line(BOOTSTRAP, terminal)).await?;
        await_greeting(process, become_with).await?;
    }
    process.listen(false);
    send_code(process, code).await
}

async fn send_code(process: &mut Process, code: &str) -> Result<()> {
    process
        .send(&format!("muster-code:{}\n", escape(code.as_bytes())))
        .await
        .map_err(|_| Unreachable("the host closed the session at once".into()).into())
}

/// Reads until the greeting arrives, and answers a password prompt on the way.
async fn await_greeting(
    process: &mut Process,
    become_with: Option<(&Escalation, Terminal)>,
) -> Result<()> {
    let mut stdout = Vec::new();
    let mut stderr = Vec::new();
    let mut is_answered = false;
    while memmem::find(&stdout, GREETING).is_none() {
        // With no password to give, output that looks like a prompt counts as one only if nothing
        // follows it.
        let unanswerable = become_with.filter(|(escalation, _)| {
            escalation.password().is_none()
                && escalation.prompts(&String::from_utf8_lossy(&stderr)) > 0
        });
        let piece = match unanswerable {
            Some((escalation, _)) => timeout(Duration::from_secs(2), process.read())
                .await
                .map_err(|_| escalation.password_error())?,
            None => process.read().await,
        };
        match piece {
            Some((Stream::Stdout, bytes)) => stdout.extend(bytes),
            Some((Stream::Stderr, bytes)) => stderr.extend(bytes),
            None => {
                let output = [stderr, stdout].join(&b'\n');
                return Err(no_shell_error(&String::from_utf8_lossy(&output), become_with));
            }
        }
        ensure!(stdout.len() + stderr.len() < 1 << 20, "the login prints without end");
        let Some((escalation, _)) = become_with else { continue };
        match (escalation.prompts(&String::from_utf8_lossy(&stderr)), escalation.password()) {
            (0, _) | (_, None) => {}
            (1, Some(_)) if is_answered => {}
            (1, Some(password)) => {
                is_answered = process.send(&format!("{password}\n")).await.is_ok()
            }
            _ => return Err(escalation.password_error()),
        }
    }
    if let Some((Escalation { program, .. }, Terminal::ForPassword)) = become_with {
        // The terminal would take the next line for the password.
        ensure!(is_answered, "{program} wanted a password, and then did not ask for it");
    }
    Ok(())
}

fn no_shell_error(output: &str, become_with: Option<(&Escalation, Terminal)>) -> anyhow::Error {
    match become_with {
        _ if output.trim().is_empty() => {
            Unreachable("the host closed the session at once".into()).into()
        }
        Some((escalation, terminal)) if output.split_whitespace().count() > 1 => {
            escalation.failure_reason(output, terminal)
        }
        _ => Unreachable(format!("the host gave no shell: {}", last_lines(output, 4))).into(),
    }
}
