//! Identifying the lock's holder: a name for people, and a fingerprint by which another process on
//! the same machine can tell that the holder has died.

use std::fs::{read_link, read_to_string};

use nix::unistd::{User, gethostname, getuid};

/// This process's name as a holder, such as `ops@jobs1, process 4711 (a1b2c3)`.
pub fn name() -> String {
    let user = User::from_uid(getuid())
        .ok()
        .flatten()
        .map_or_else(|| getuid().to_string(), |user| user.name);
    let machine = gethostname().unwrap_or_default();
    let mut random = [0; 3];
    // Without a random part, two containers could have the same host name, user and process id.
    aws_lc_rs::rand::fill(&mut random).ok();
    format!(
        "{user}@{}, process {} ({})",
        machine.to_string_lossy(),
        std::process::id(),
        hex::encode(random)
    )
}

/// Identifies the boot, the PID namespace and the user. Processes with the same scope can see each
/// other in `/proc`. `None` without Linux's `/proc`.
fn process_scope() -> Option<String> {
    let boot = read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
    // A /proc that belongs to another namespace would list other processes.
    let proc_self = read_link("/proc/self").ok()?;
    if proc_self.to_str()? != std::process::id().to_string() {
        return None;
    }
    let namespace = read_link("/proc/self/ns/pid").ok()?;
    Some(format!("{} {} {}", boot.trim(), namespace.display(), getuid()))
}

/// A process's start time, which distinguishes it from a later process with the same id.
fn start_time(process: u32) -> Option<String> {
    let stat = read_to_string(format!("/proc/{process}/stat")).ok()?;
    let mut fields = stat.rsplit_once(") ")?.1.split(' ');
    fields.next().filter(|state| *state != "Z")?;
    Some(fields.nth(18)?.to_owned())
}

pub fn fingerprint() -> Option<String> {
    let process = std::process::id();
    Some(format!("{}/{process}/{}", process_scope()?, start_time(process)?))
}

/// Whether the process with this fingerprint has exited. False if that cannot be known, as for a
/// process on another machine.
pub fn has_died(fingerprint: &str) -> bool {
    let parts: Vec<_> = fingerprint.split('/').collect();
    let [scope, process, start] = parts[..] else { return false };
    process_scope().as_deref() == Some(scope)
        && process.parse().is_ok_and(|process| start_time(process).as_deref() != Some(start))
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn only_a_process_of_this_machine_that_is_gone_has_died() {
        let own = fingerprint().unwrap();
        assert!(!has_died(&own));
        assert!(has_died(&format!("{own}1")));
        assert!(!has_died(&format!("another {own}1")));
        assert!(!has_died("nonsense"));
    }
}
