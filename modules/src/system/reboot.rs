//! `reboot`, `wait_for_connection` and `ping`: whether the host answers.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use muster_inventory::map;
use muster_tasks::Unreachable;
use tokio::time::{sleep, timeout};

use crate::arguments::{TextField, arguments};
use crate::catalogue::{Spec, module};
use crate::program::command_line;
use crate::{Call, Reply};

pub const REBOOT: Spec = module!("reboot", RebootArgs, reboot);

arguments! {
    struct RebootArgs {
        pre_reboot_delay: Option<Duration>,
        post_reboot_delay: Option<Duration>,
        #[aliases("reboot_timeout_sec")]
        reboot_timeout: Duration = 600,
        #[aliases("connect_timeout_sec")]
        connect_timeout: Duration = 10,
        test_command: String = "whoami",
        msg: Option<String>,
        search_paths: Option<Vec<String>>,
        boot_time_command: Option<String>,
        reboot_command: Option<String>,
    }
}

pub const WAIT_FOR_CONNECTION: Spec =
    module!("wait_for_connection", WaitForConnectionArgs, wait_for_connection).without_check_mode();

arguments! {
    struct WaitForConnectionArgs {
        connect_timeout: Duration = 5,
        delay: Option<Duration>,
        sleep: Duration = 1,
        timeout: Duration = 600,
    }
}

pub const PING: Spec = module!("ping", PingArgs, ping);

arguments! {
    struct PingArgs {
        data: String = "pong",
    }
}

async fn ping(call: &Call<'_>, args: &PingArgs) -> Result<Reply> {
    call.probe(call.bare_script(":")).await?;
    if args.data == "crash" {
        let streams = map! { "module_stdout" => "", "module_stderr" => "Exception: boom\n" };
        return Ok(Reply::failed("boom").with("rc", 1).with_all(streams));
    }
    Ok(Reply::new(false).with("ping", &args.data))
}

/// The timing of attempts to reach the host.
#[derive(Clone, Copy)]
struct Timing {
    connect_timeout: Duration,
    /// The pause between two attempts.
    pause: Duration,
}

impl Timing {
    /// Makes each time at least a second.
    fn new(connect_timeout: Duration, pause: Duration) -> Self {
        const MINIMUM: Duration = Duration::from_secs(1);
        Self { connect_timeout: connect_timeout.max(MINIMUM), pause: pause.max(MINIMUM) }
    }
}

/// Runs `line` until it succeeds and `is_done` accepts its output, reconnecting after each failure.
/// `first_timeout` limits the first attempt, and `limit` all of them together.
async fn retry_until(
    call: &Call<'_>,
    timing: Timing,
    line: &str,
    first_timeout: Duration,
    limit: Duration,
    is_done: impl Fn(&str) -> bool,
) -> Result<()> {
    let started = Instant::now();
    let mut attempt_timeout = first_timeout;
    loop {
        let reason =
            match timeout(attempt_timeout, call.read(&command_line!["sh", "-c", line])).await {
                Ok(Ok(output)) if is_done(&output) => return Ok(()),
                Ok(Ok(_)) => anyhow!("it has not gone down"),
                Ok(Err(error)) => error,
                Err(_) => {
                    let reason = anyhow!("no answer in {} s", attempt_timeout.as_secs());
                    let left = limit.saturating_sub(started.elapsed());
                    attempt_timeout = next_timeout(attempt_timeout, left).max(first_timeout);
                    reason
                }
            };
        ensure!(started.elapsed() < limit, "{reason:#}");
        timeout(timing.connect_timeout, call.connection()?.close()).await.ok();
        sleep(timing.pause).await;
    }
}

/// The timeout for the next attempt, after one has timed out. A login can take far longer than
/// `connect_timeout`, as when sshd waits for DNS, and Ansible puts no limit on that part.
fn next_timeout(last: Duration, left: Duration) -> Duration {
    const MAX_TIMEOUT: Duration = Duration::from_secs(60);
    last.saturating_mul(2).min(MAX_TIMEOUT).min(left)
}

async fn wait_for_connection(call: &Call<'_>, args: &WaitForConnectionArgs) -> Result<Reply> {
    let started = Instant::now();
    let timing = Timing::new(args.connect_timeout, args.sleep);
    call.waiting_for("the host to answer");
    sleep(args.delay.unwrap_or_default()).await;
    // The old connection is closed, because it proves nothing about a new login, as after a change
    // to sshd's settings.
    timeout(timing.connect_timeout, call.connection()?.close()).await.ok();
    let limit = args.timeout;
    let reply = match retry_until(call, timing, ":", timing.connect_timeout, limit, |_| true).await
    {
        Ok(()) => Reply::new(false),
        Err(error) => Reply::failed(format!("timed out waiting for ping module test: {error}")),
    };
    Ok(reply.with("elapsed", started.elapsed().as_secs()))
}

async fn reboot(call: &Call<'_>, args: &RebootArgs) -> Result<Reply> {
    ensure!(
        call.connection()?.address().is_some(),
        "Running reboot with local connection would reboot the control node."
    );
    let rebooted_reply =
        |seconds: u64| Reply::new(true).with_all(map! { "rebooted" => true, "elapsed" => seconds });
    if call.is_check() {
        return Ok(rebooted_reply(0));
    }
    let boot_id =
        args.boot_time_command.non_empty().unwrap_or("cat /proc/sys/kernel/random/boot_id");
    let before = call.read(&command_line!["sh", "-c", boot_id]).await?;
    let minutes = args.pre_reboot_delay.unwrap_or_default().as_secs() / 60;
    let default_command =
        if call.first_installed(&["shutdown"]).await?.is_some() || args.search_paths.is_some() {
            r#"shutdown -r "+$1" "$2""#
        } else {
            "reboot"
        };
    let command = args.reboot_command.non_empty().unwrap_or(default_command);
    require_in_search_paths(call, args, command.split(' ').next().unwrap_or_default()).await?;
    let line = format!("PATH=$3$PATH; {command}");
    let folders: String =
        args.search_paths.iter().flatten().map(|folder| format!("{folder}:")).collect();
    let message = args.msg.as_deref().unwrap_or("Reboot initiated by Ansible");
    let program = command_line!["sh", "-c", line, "sh", minutes, message, folders];
    match call.change(&program).await {
        Err(error) if !error.is::<Unreachable>() => return Err(error),
        _ => call.waiting_for("the host to come back"),
    }
    let started = Instant::now();
    sleep(args.post_reboot_delay.unwrap_or_default()).await;
    let outcome = await_boot(call, args, boot_id, &before).await;
    let reply = rebooted_reply(started.elapsed().as_secs());
    Ok(match outcome {
        Ok(()) => reply,
        Err(error) => reply.with_all(Reply::failed(format!("{error:#}")).values),
    })
}

async fn require_in_search_paths(call: &Call<'_>, args: &RebootArgs, program: &str) -> Result<()> {
    let Some(folders) = &args.search_paths else { return Ok(()) };
    if program.starts_with('/') {
        return Ok(());
    }
    let paths: Vec<_> = folders.iter().map(|folder| format!("{folder}/{program}")).collect();
    let paths: Vec<_> = paths.iter().map(String::as_str).collect();
    ensure!(
        call.first_installed(&paths).await?.is_some(),
        "Unable to find command \"{program}\" in search paths: {}",
        folders.join(", ")
    );
    Ok(())
}

async fn await_boot(call: &Call<'_>, args: &RebootArgs, boot_id: &str, before: &str) -> Result<()> {
    let limit = args.reboot_timeout;
    let timing = Timing::new(args.connect_timeout, Duration::ZERO);
    let has_booted = |now: &str| !now.trim().is_empty() && now != before;
    retry_until(call, timing, boot_id, timing.connect_timeout, limit, has_booted)
        .await
        .with_context(|| {
            format!("Timed out waiting for last boot time check (timeout={})", limit.as_secs())
        })?;
    // The test command gets the whole limit for one attempt, because it may itself wait, as
    // `systemctl is-system-running --wait` does.
    retry_until(call, timing, &args.test_command, limit, limit, |_| true)
        .await
        .context("Timed out waiting for post-reboot test command")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_timeout_doubles_up_to_a_minute_and_within_the_time_that_is_left() {
        for (last, left, wanted) in [(5, 595, 10), (40, 500, 60), (20, 25, 25)] {
            let next = next_timeout(Duration::from_secs(last), Duration::from_secs(left));
            assert_eq!(next.as_secs(), wanted);
        }
    }
}
