//! From a new login to a POSIX shell of the right user that waits for its code.

use std::time::Duration;

use anyhow::{Result, ensure};
use memchr::memmem;
use muster_tasks::{Unreachable, last_lines};
use tokio::time::timeout;

use super::escalation::{Escalation, Terminal};
use super::frame::escape;
use super::process::{Process, Stream};

/// A login shell must parse this, and it may be csh or fish: hence one line, with no backslash. `sudo -i` would expand a
/// variable that has no braces. It prints `GREETING`, which an error that quotes the command would not hold. It runs only a line
/// that is marked as code, so a password that nothing else has read is dropped.
pub const BOOTSTRAP: &str = r#"/bin/sh -c 'printf %s-%s muster ready; while IFS= read -r line; do case ${line} in muster-code:*) eval "$(printf %b "${line#*:}")"; exit;; esac; done'"#;
const GREETING: &[u8] = b"muster-ready";

/// `process` runs [`BOOTSTRAP`].
pub async fn run_code(
    process: &mut Process,
    code: &str,
    becoming: Option<(&Escalation, Terminal)>,
) -> Result<()> {
    await_greeting(process, None).await?;
    if let Some((escalation, terminal)) = becoming {
        send_code(process, &escalation.line(BOOTSTRAP, terminal)).await?;
        await_greeting(process, becoming).await?;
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

/// Answers the password's prompt on the way.
async fn await_greeting(
    process: &mut Process,
    becoming: Option<(&Escalation, Terminal)>,
) -> Result<()> {
    let mut stdout = Vec::new();
    let mut stderr = Vec::new();
    let mut is_answered = false;
    while memmem::find(&stdout, GREETING).is_none() {
        // With no password to give, what looks like a prompt is one only if nothing follows.
        let unanswerable = becoming.filter(|(escalation, _)| {
            escalation.password().is_none()
                && escalation.prompts(&String::from_utf8_lossy(&stderr)) > 0
        });
        let piece = match unanswerable {
            Some((escalation, _)) => timeout(Duration::from_secs(2), process.read())
                .await
                .map_err(|_| escalation.password_fault())?,
            None => process.read().await,
        };
        match piece {
            Some((Stream::Stdout, bytes)) => stdout.extend(bytes),
            Some((Stream::Stderr, bytes)) => stderr.extend(bytes),
            None => {
                return Err(no_shell(
                    &String::from_utf8_lossy(&[stderr, stdout].join(&b'\n')),
                    becoming,
                ));
            }
        }
        ensure!(stdout.len() + stderr.len() < 1 << 20, "the login prints without end");
        let Some((escalation, _)) = becoming else { continue };
        match (escalation.prompts(&String::from_utf8_lossy(&stderr)), escalation.password()) {
            (0, _) | (_, None) => {}
            (1, Some(_)) if is_answered => {}
            (1, Some(password)) => {
                is_answered = process.send(&format!("{password}\n")).await.is_ok()
            }
            _ => return Err(escalation.password_fault()),
        }
    }
    if let Some((Escalation { program, .. }, Terminal::ForPassword)) = becoming {
        // The terminal would take the next line for the password.
        ensure!(is_answered, "{program} wanted a password, and then did not ask for it");
    }
    Ok(())
}

fn no_shell(said: &str, becoming: Option<(&Escalation, Terminal)>) -> anyhow::Error {
    match becoming {
        _ if said.trim().is_empty() => {
            Unreachable("the host closed the session at once".into()).into()
        }
        Some((escalation, terminal)) if said.split_whitespace().count() > 1 => {
            escalation.refusal(said, terminal)
        }
        _ => Unreachable(format!("the host gave no shell: {}", last_lines(said, 4))).into(),
    }
}
