//! `reboot`, `wait_for_connection` and `ping`: whether the host answers.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use muster_inventory::map;
use muster_tasks::Unreachable;
use tokio::time::{sleep, timeout};

use crate::catalogue::{Spec, module};
use crate::program::words;
use crate::{Call, Reply};

pub const REBOOT: Spec = module(
    "reboot",
    "pre_reboot_delay:float post_reboot_delay:float reboot_timeout|reboot_timeout_sec:float=600 connect_timeout|connect_timeout_sec:float=10 \
     test_command=whoami msg search_paths:list boot_time_command reboot_command",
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
    ensure!(call.word("data") != "crash", "boom");
    Ok(Reply::new(false).with("ping", call.word("data")))
}

/// Runs `line` until it succeeds and its output will do, connecting afresh after each failure.
async fn until(
    call: &Call<'_>,
    line: &str,
    limit: Duration,
    will_do: impl Fn(&str) -> bool,
) -> Result<()> {
    let started = Instant::now();
    loop {
        let patience = call.seconds("connect_timeout").max(Duration::from_secs(1));
        let reason = match timeout(patience, call.read(&words!["sh", "-c", line])).await {
            Ok(Ok(output)) if will_do(&output) => return Ok(()),
            Ok(Ok(_)) => anyhow!("it has not gone down"),
            Ok(Err(error)) => error,
            Err(_) => anyhow!("no answer in {} s", patience.as_secs()),
        };
        ensure!(started.elapsed() < limit, "{reason:#}");
        timeout(patience, call.connection()?.close()).await.ok();
        sleep(call.seconds("sleep").max(Duration::from_secs(1))).await;
    }
}

async fn wait_for_connection(call: &Call<'_>) -> Result<Reply> {
    let started = Instant::now();
    call.waiting_for("the host to answer");
    sleep(call.seconds("delay")).await;
    let reply = match until(call, ":", call.seconds("timeout"), |_| true).await {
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
    let told =
        |seconds: u64| Reply::new(true).with_all(map! { "rebooted" => true, "elapsed" => seconds });
    if call.is_check() {
        return Ok(told(0));
    }
    let boot_id = call.filled("boot_time_command").unwrap_or("cat /proc/sys/kernel/random/boot_id");
    let before = call.read(&words!["sh", "-c", boot_id]).await?;
    let minutes = call.seconds("pre_reboot_delay").as_secs() / 60;
    let usual = if call.first_of(&["shutdown"]).await?.is_some() || call.has("search_paths") {
        r#"shutdown -r "+$1" "$2""#
    } else {
        "reboot"
    };
    let line = format!(r#"PATH=$3$PATH; {}"#, call.filled("reboot_command").unwrap_or(usual));
    let folders: String =
        call.list("search_paths").iter().map(|folder| format!("{folder}:")).collect();
    match call
        .change(&words![
            "sh",
            "-c",
            line,
            "sh",
            minutes,
            call.text("msg").unwrap_or("Reboot initiated by Ansible"),
            folders
        ])
        .await
    {
        Err(error) if !error.is::<Unreachable>() => return Err(error),
        _ => call.waiting_for("the host to come back"),
    }
    let (started, limit) = (Instant::now(), call.seconds("reboot_timeout"));
    sleep(call.seconds("post_reboot_delay")).await;
    let has_booted = |now: &str| !now.trim().is_empty() && now != before;
    until(call, boot_id, limit, has_booted).await.with_context(|| {
        format!("Timed out waiting for last boot time check (timeout={})", limit.as_secs())
    })?;
    until(call, call.word("test_command"), limit, |_| true)
        .await
        .context("Timed out waiting for post-reboot test command")?;
    Ok(told(started.elapsed().as_secs()))
}
