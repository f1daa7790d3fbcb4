//! `reboot`, `wait_for_connection` and `ping`: whether the host answers.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use muster_inventory::map;
use muster_tasks::Unreachable;
use tokio::time::{sleep, timeout};

use crate::catalogue::{Spec, module};
use crate::program::command_line;
use crate::{Call, Reply};

pub const REBOOT: Spec = module(
    "reboot",
    "pre_reboot_delay:float post_reboot_delay:float reboot_timeout|reboot_timeout_sec:float=600 \
     connect_timeout|connect_timeout_sec:float=10 test_command=whoami msg search_paths:list \
     boot_time_command reboot_command",
    |call| Box::pin(reboot(call)),
);

pub const WAIT_FOR_CONNECTION: Spec = module(
    "wait_for_connection",
    "connect_timeout:float=5 delay:float sleep:float=1 timeout:float=600",
    |call| Box::pin(wait_for_connection(call)),
)
.without_check_mode();

pub const PING: Spec = module("ping", "data=pong", |call| Box::pin(ping(call)));

async fn ping(call: &Call<'_>) -> Result<Reply> {
    call.probe(call.bare_script(":")).await?;
    ensure!(call.text_or_empty("data") != "crash", "boom");
    Ok(Reply::new(false).with("ping", call.text_or_empty("data")))
}

fn connect_timeout(call: &Call<'_>) -> Duration {
    call.seconds("connect_timeout").max(Duration::from_secs(1))
}

/// Runs `line` until it succeeds and `is_done` accepts its output, reconnecting after each failure.
/// `first_timeout` limits the first attempt, and `limit` all of them together.
async fn retry_until(
    call: &Call<'_>,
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
        timeout(connect_timeout(call), call.connection()?.close()).await.ok();
        sleep(call.seconds("sleep").max(Duration::from_secs(1))).await;
    }
}

/// The timeout for the next attempt, after one has timed out. A login can take far longer than
/// `connect_timeout`, as when sshd waits for DNS, and Ansible puts no limit on that part.
fn next_timeout(last: Duration, left: Duration) -> Duration {
    const MAX_TIMEOUT: Duration = Duration::from_secs(60);
    last.saturating_mul(2).min(MAX_TIMEOUT).min(left)
}

async fn wait_for_connection(call: &Call<'_>) -> Result<Reply> {
    let started = Instant::now();
    call.waiting_for("the host to answer");
    sleep(call.seconds("delay")).await;
    // The old connection is closed, because it proves nothing about a new login, as after a change
    // to sshd's settings.
    timeout(connect_timeout(call), call.connection()?.close()).await.ok();
    let limit = call.seconds("timeout");
    let reply = match retry_until(call, ":", connect_timeout(call), limit, |_| true).await {
        Ok(()) => Reply::new(false),
        Err(error) => Reply::failed(format!("timed out waiting for ping module test: {error}")),
    };
    Ok(reply.with("elapsed", started.elapsed().as_secs()))
}

async fn reboot(call: &Call<'_>) -> Result<Reply> {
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
        call.non_empty("boot_time_command").unwrap_or("cat /proc/sys/kernel/random/boot_id");
    let before = call.read(&command_line!["sh", "-c", boot_id]).await?;
    let minutes = call.seconds("pre_reboot_delay").as_secs() / 60;
    let default_command =
        if call.first_installed(&["shutdown"]).await?.is_some() || call.has("search_paths") {
            r#"shutdown -r "+$1" "$2""#
        } else {
            "reboot"
        };
    let command = call.non_empty("reboot_command").unwrap_or(default_command);
    require_in_search_paths(call, command.split(' ').next().unwrap_or_default()).await?;
    let line = format!("PATH=$3$PATH; {command}");
    let folders: String =
        call.list("search_paths").iter().map(|folder| format!("{folder}:")).collect();
    let message = call.text("msg").unwrap_or("Reboot initiated by Ansible");
    let program = command_line!["sh", "-c", line, "sh", minutes, message, folders];
    match call.change(&program).await {
        Err(error) if !error.is::<Unreachable>() => return Err(error),
        _ => call.waiting_for("the host to come back"),
    }
    let started = Instant::now();
    sleep(call.seconds("post_reboot_delay")).await;
    let outcome = await_boot(call, boot_id, &before).await;
    let reply = rebooted_reply(started.elapsed().as_secs());
    Ok(match outcome {
        Ok(()) => reply,
        Err(error) => reply.with_all(Reply::failed(format!("{error:#}")).values),
    })
}

async fn require_in_search_paths(call: &Call<'_>, program: &str) -> Result<()> {
    if !call.has("search_paths") || program.starts_with('/') {
        return Ok(());
    }
    let folders = call.list("search_paths");
    let paths: Vec<_> = folders.iter().map(|folder| format!("{folder}/{program}")).collect();
    let paths: Vec<_> = paths.iter().map(String::as_str).collect();
    ensure!(
        call.first_installed(&paths).await?.is_some(),
        "Unable to find command \"{program}\" in search paths: {}",
        folders.join(", ")
    );
    Ok(())
}

async fn await_boot(call: &Call<'_>, boot_id: &str, before: &str) -> Result<()> {
    let limit = call.seconds("reboot_timeout");
    let has_booted = |now: &str| !now.trim().is_empty() && now != before;
    retry_until(call, boot_id, connect_timeout(call), limit, has_booted).await.with_context(
        || format!("Timed out waiting for last boot time check (timeout={})", limit.as_secs()),
    )?;
    // The test command gets the whole limit for one attempt, because it may itself wait, as
    // `systemctl is-system-running --wait` does.
    retry_until(call, call.text_or_empty("test_command"), limit, limit, |_| true)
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
