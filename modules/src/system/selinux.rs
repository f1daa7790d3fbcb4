//! `selinux`.

use anyhow::{Result, ensure};
use muster_inventory::map;

use crate::arguments::{HostPath, TextField, arguments, choices};
use crate::catalogue::{Spec, module};
use crate::files::Extra;
use crate::program::command_line;
use crate::{Call, Reply};

pub const SELINUX: Spec = module!("selinux", SelinuxArgs, selinux)
    .in_collection("ansible.posix")
    .untested("a kernel that has SELinux on");

arguments! {
    struct SelinuxArgs {
        state: State,
        policy: Option<String>,
        #[aliases("conf", "file")]
        configfile: HostPath = "/etc/selinux/config",
        update_kernel_param: bool,
    }
}

choices! {
    enum State {
        Disabled = "disabled",
        Enforcing = "enforcing",
        Permissive = "permissive",
    }
}

async fn selinux(call: &Call<'_>, args: &SelinuxArgs) -> Result<Reply> {
    let state = args.state;
    let path = args.configfile.as_str();
    let text = call.open(path).await?;
    ensure!(
        text.content.is_some(),
        "Unable to find file {path}; install the SELinux policy package"
    );
    ensure!(
        args.policy.non_empty().is_some() || state == State::Disabled,
        "Policy is required if state is not 'disabled'"
    );
    let value_in = |line: &str, key: &str| {
        line.strip_prefix(key)?.strip_prefix('=').map(|value| value.trim().to_owned())
    };
    // The kernels are listed first, so that a host without grubby fails before anything changes.
    let mut kernels = String::new();
    if args.update_kernel_param {
        kernels = call.read(&command_line!["grubby", "--info=ALL"]).await?;
    }
    let mut lines = text.lines();
    let mut messages = Vec::new();
    for (key, wanted) in
        [("SELINUX", Some(state.as_str())), ("SELINUXTYPE", args.policy.non_empty())]
    {
        let current = lines.iter().find_map(|line| value_in(line, key)).unwrap_or_default();
        let Some(wanted) = wanted.filter(|wanted| *wanted != current) else { continue };
        let has_policy = key == "SELINUX"
            || call
                .inspect(&format!("/etc/selinux/{wanted}/policy"), Extra::Nothing)
                .await?
                .entry
                .is_some();
        ensure!(has_policy, "Policy {wanted} does not exist in /etc/selinux/");
        let new_line = format!("{key}={wanted}");
        if !lines.iter().any(|line| value_in(line, key).is_some()) {
            lines.push(new_line.clone());
        }
        for line in lines.iter_mut().filter(|line| value_in(line, key).is_some()) {
            line.clone_from(&new_line);
        }
        messages.push(format!("{key} changed from '{current}' to '{wanted}' in '{path}'"));
    }
    let mut reply = Reply::new(false);
    if !messages.is_empty() {
        reply.merge_changes(text.save_lines(call, &lines).await?);
    }
    let enforces = call
        .probe(call.script("field on; cat /sys/fs/selinux/enforce; :"))
        .await?
        .filled("on")
        .map(|flag| flag == "1");
    if enforces == Some(state != State::Enforcing) {
        call.change(&command_line!["setenforce", u8::from(state == State::Enforcing)]).await?;
        messages.push(format!(
            "SELinux state changed to '{}'",
            if state == State::Enforcing { state } else { State::Permissive }
        ));
    }
    let turns_off = |line: &str| line.split([' ', '"']).any(|word| word == "selinux=0");
    let mut kernel_lines = kernels.lines().filter(|line| line.starts_with("args="));
    if kernel_lines.any(|line| turns_off(line) != (state == State::Disabled)) {
        let option = if state == State::Disabled { "--args" } else { "--remove-args" };
        call.change(&command_line!["grubby", "--update-kernel=ALL", option, "selinux=0"]).await?;
        messages.push("the kernel's selinux parameter changed".into());
    }
    let needs_reboot = enforces.is_some() == (state == State::Disabled);
    if needs_reboot {
        call.warn("SELinux state change will take effect next reboot");
    }
    Ok(reply.with_all(map! {
        "changed" => !messages.is_empty(),
        "msg" => messages.join(", "),
        "configfile" => path,
        "reboot_required" => needs_reboot,
        "state" => state,
        "policy" => lines.iter().find_map(|line| value_in(line, "SELINUXTYPE")),
    }))
}
