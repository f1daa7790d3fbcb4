//! Rebooting a host, and proving by its boot id that it has rebooted.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use muster_runner::{Host, Stopped};
use muster_tasks::{Script, Unreachable};
use tokio::time::timeout;

use crate::wait::until;

/// The kernel makes a new random id at each boot.
const BOOT_ID: &str = "/proc/sys/kernel/random/boot_id";

pub async fn boot_id(host: &Host) -> Result<String> {
    let found = host.target.read(Script::new(r#"field id; cat "$1""#).args([BOOT_ID])).await?;
    found.filled("id").context("it has no boot id")
}

/// Whether the host with that boot id is the machine on which muster runs.
pub fn is_this_machine(boot_id: &str) -> bool {
    std::fs::read_to_string(BOOT_ID).is_ok_and(|own| own.trim() == boot_id)
}

/// Why the host needs a reboot. `None` if it needs none.
pub async fn reboot_reason(host: &Host) -> Result<Option<String>> {
    Ok(host.target.read(Script::new(include_str!("reboot_needed.sh"))).await?.filled("reason"))
}

/// Reboots the host, and waits until it answers with a boot id other than `old_boot_id`.
pub async fn reboot(host: &Host, old_boot_id: &str, time_limit: Duration) -> Result<(), Stopped> {
    /// A machine that is going down may stop answering without closing the connection.
    const TIME_FOR_EACH_TRY: Duration = Duration::from_secs(60);
    let has_rebooted = async || {
        host.connection.close().await;
        let found = timeout(TIME_FOR_EACH_TRY, boot_id(host)).await.context("no answer")??;
        ensure!(found != old_boot_id, "it has not gone down");
        Ok(())
    };
    let work = async |permit| {
        let request = host.target.write(permit, Script::new(include_str!("reboot.sh")));
        match timeout(TIME_FOR_EACH_TRY, request).await {
            Ok(Err(error)) if !error.is::<Unreachable>() => Err(error),
            _ => until(host, time_limit, "it to reboot (--reboot-timeout)", has_rebooted).await,
        }
    };
    host.change("reboot", vec!["reboot it, and wait for a new boot id".into()], work).await
}
