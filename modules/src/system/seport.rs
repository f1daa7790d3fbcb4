//! `seport`.

use anyhow::{Result, ensure};
use muster_inventory::{Value, map};

use crate::arguments::{Presence, arguments, choices};
use crate::catalogue::{Spec, module};
use crate::program::command_line;
use crate::{Call, Reply};

pub const SEPORT: Spec = module!("seport", SeportArgs, seport)
    .in_collection("community.general")
    .untested("a kernel that has SELinux on");

/// The Pythons that a distribution installs SELinux's bindings for.
const SYSTEM_PYTHONS: [&str; 2] = ["/usr/libexec/platform-python", "/usr/bin/python3"];

arguments! {
    struct SeportArgs {
        ports: Vec<String>,
        proto: Protocol,
        setype: String,
        state: Presence = Presence::Present,
        reload: bool = true,
        local: bool,
        ignore_selinux_state: bool,
    }
}

choices! {
    enum Protocol {
        Tcp = "tcp",
        Udp = "udp",
    }
}

async fn seport(call: &Call<'_>, args: &SeportArgs) -> Result<Reply> {
    ensure!(!args.ports.is_empty(), "missing required arguments: ports");
    let _lock = call.lock("selinux").await?;
    let python = call.first_installed(&SYSTEM_PYTHONS).await?.unwrap_or("python3");
    let command = |is_applied: bool| {
        let flags = command_line![]
            .flag("apply", is_applied)
            .flag("present", args.state.is_present())
            .flag("reload", args.reload)
            .flag("local", args.local)
            .flag("any_state", args.ignore_selinux_state);
        command_line![python, "-I", "-", &args.setype, args.proto, flags.words.join(",")]
            .args(&args.ports)
            .input(include_str!("seport.py"))
    };
    let is_changed = !call.read(&command(false)).await?.is_empty();
    if is_changed {
        call.change(&command(true)).await?;
    }
    Ok(Reply::new(is_changed).with_all(map! {
        "ports" => Value::from_iter(&args.ports),
        "proto" => args.proto,
        "setype" => &args.setype,
        "state" => args.state,
    }))
}
