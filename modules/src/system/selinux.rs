//! `selinux`.

use anyhow::{Result, ensure};
use muster_inventory::map;

use crate::catalogue::{Spec, module};
use crate::files::Extra;
use crate::program::command_line;
use crate::{Call, Reply};

pub const SELINUX: Spec = module(
    "selinux",
    "state:disabled,enforcing,permissive! policy configfile|conf|file:path=/etc/selinux/config \
     update_kernel_param:bool",
    |call| Box::pin(selinux(call)),
)
.in_collection("ansible.posix")
.untested("a kernel that has SELinux on");

async fn selinux(call: &Call<'_>) -> Result<Reply> {
    let state = call.text_or_empty("state");
    let path = call.text_or_empty("configfile");
    let text = call.open(path).await?;
    ensure!(
        text.content.is_some(),
        "Unable to find file {path}; install the SELinux policy package"
    );
    ensure!(
        call.non_empty("policy").is_some() || state == "disabled",
        "Policy is required if state is not 'disabled'"
    );
    let value_in = |line: &str, key: &str| {
        line.strip_prefix(key)?.strip_prefix('=').map(|value| value.trim().to_owned())
    };
    // The kernels are listed first, so that a host without grubby fails before anything changes.
    let mut kernels = String::new();
    if call.flag("update_kernel_param") {
        kernels = call.read(&command_line!["grubby", "--info=ALL"]).await?;
    }
    let mut lines = text.lines();
    let mut messages = Vec::new();
    for (key, wanted) in [("SELINUX", Some(state)), ("SELINUXTYPE", call.non_empty("policy"))] {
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
    if enforces == Some(state != "enforcing") {
        call.change(&command_line!["setenforce", u8::from(state == "enforcing")]).await?;
        messages.push(format!(
            "SELinux state changed to '{}'",
            if state == "enforcing" { state } else { "permissive" }
        ));
    }
    let turns_off = |line: &str| line.split([' ', '"']).any(|word| word == "selinux=0");
    let mut kernel_lines = kernels.lines().filter(|line| line.starts_with("args="));
    if kernel_lines.any(|line| turns_off(line) != (state == "disabled")) {
        let option = if state == "disabled" { "--args" } else { "--remove-args" };
        call.change(&command_line!["grubby", "--update-kernel=ALL", option, "selinux=0"]).await?;
        messages.push("the kernel's selinux parameter changed".into());
    }
    let needs_reboot = enforces.is_some() == (state == "disabled");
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
