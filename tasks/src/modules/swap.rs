//! No swap, now or after a reboot.

use std::time::Duration;

use anyhow::Result;

use crate::modules::{File, TURNED_OFF};
use crate::{Command, Fields, Module, Plan, Script};

/// Turns swap off and masks `swap.target`, which also covers swap that systemd finds by itself.
pub struct SwapOff;

impl SwapOff {
    pub fn in_fstab() -> File<'static> {
        File::edit("/etc/fstab", |text| Ok(text.map(without_swap)))
    }
}

fn without_swap(fstab: &str) -> String {
    let comment_out = |line: &str| {
        let is_swap = line.split_whitespace().nth(2) == Some("swap");
        let prefix = if is_swap && !line.trim_start().starts_with('#') { TURNED_OFF } else { "" };
        format!("{prefix}{line}")
    };
    fstab.split_inclusive('\n').map(comment_out).collect()
}

impl Module for SwapOff {
    fn first_boot_script(&self) -> Result<Option<Script>> {
        Ok(Some(Script::new(include_str!("swap_first_boot.sh")).var("TURNED_OFF", TURNED_OFF)))
    }

    fn probe(&self) -> Script {
        Script::new(include_str!("swap_probe.sh"))
    }

    fn plan(&self, found: &Fields) -> Result<Option<Plan>> {
        let active = found.filled("active").is_some();
        let mask = (active || found.filled("units").is_some()) && found.text("target") != "masked";
        let services = found.words("services");
        let summaries: Vec<_> = (mask.then(|| "mask swap.target".to_owned()).into_iter())
            .chain(services.iter().map(|service| format!("disable {service}")))
            .chain(active.then(|| "turn swap off".to_owned()))
            .collect();
        let apply = Script::new(
            r#"set -e
            [ -z "$MASK" ] || systemctl -q mask swap.target
            [ $# = 0 ] || systemctl -q disable "$@"
            [ -z "$ACTIVE" ] || swapoff -a"#,
        );
        let apply = Command::from(apply.flag("MASK", mask).flag("ACTIVE", active).args(services));
        Ok((!summaries.is_empty())
            .then(|| Plan::new(summaries, apply.deadline(Duration::from_secs(600)))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_swap_lines_are_commented_out() {
        let fstab =
            "/dev/a /swap ext4 defaults 0 1\n/swap.img\tnone\tswap\tsw 0 0\n#/b none swap sw";
        let wanted = "/dev/a /swap ext4 defaults 0 1\n\
            # muster turned off: /swap.img\tnone\tswap\tsw 0 0\n#/b none swap sw";
        assert_eq!(without_swap(fstab), wanted);
        assert_eq!(without_swap(wanted), wanted);
    }

    #[test]
    fn a_host_without_swap_is_left_alone() {
        assert!(SwapOff.plan(&Fields::from([("target", "static")])).unwrap().is_none());
    }
}
