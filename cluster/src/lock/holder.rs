//! Who holds the lock: a name for people, and a way for the same machine to see that it has died.

use std::fs::{read_link, read_to_string};

use nix::unistd::{User, gethostname, getuid};

/// As in `ops@jobs1, process 4711 (a1b2c3)`.
pub fn name() -> String {
    let user = User::from_uid(getuid())
        .ok()
        .flatten()
        .map_or_else(|| getuid().to_string(), |user| user.name);
    let machine = gethostname().unwrap_or_default();
    let mut random = [0; 3];
    // Without it, two containers may have the same name, user and process number.
    aws_lc_rs::rand::fill(&mut random).ok();
    format!(
        "{user}@{}, process {} ({})",
        machine.to_string_lossy(),
        std::process::id(),
        hex::encode(random)
    )
}

/// Processes that agree in this can see each other. `None` without Linux's `/proc`.
fn neighbourhood() -> Option<String> {
    let boot = read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
    // A /proc that belongs to another namespace would list other processes.
    let own = read_link("/proc/self").ok()?;
    (own.to_str()? == std::process::id().to_string()).then_some(())?;
    Some(format!("{} {} {}", boot.trim(), read_link("/proc/self/ns/pid").ok()?.display(), getuid()))
}

/// When a process began, which tells it from a later one of the same number.
fn start_of(process: u32) -> Option<String> {
    let stat = read_to_string(format!("/proc/{process}/stat")).ok()?;
    let mut fields = stat.rsplit_once(") ")?.1.split(' ');
    fields.next().filter(|state| *state != "Z")?;
    Some(fields.nth(18)?.to_owned())
}

pub fn fingerprint() -> Option<String> {
    let process = std::process::id();
    Some(format!("{}/{process}/{}", neighbourhood()?, start_of(process)?))
}

/// False where that cannot be known.
pub fn has_died(fingerprint: &str) -> bool {
    let parts: Vec<_> = fingerprint.split('/').collect();
    let [place, process, start] = parts[..] else { return false };
    neighbourhood().as_deref() == Some(place)
        && process.parse().is_ok_and(|process| start_of(process).as_deref() != Some(start))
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
