//! `synchronize`: `rsync` between the controller, or the host that the task is delegated to, and the task's host.

use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use muster_inventory::{Value, expand_path, text_from};
use muster_runner::ConnectionSettings;

use crate::catalogue::{Spec, module};
use crate::program::{Ran, Words, words};
use crate::{Call, Reply};

pub const SYNCHRONIZE: Spec = module(
    "synchronize",
    "src! dest! dest_port:int mode:pull,push=push archive:bool=yes checksum:bool compress:bool=yes existing_only:bool \
     delete:bool dirs:bool recursive:bool links:bool copy_links:bool perms:bool times:bool owner:bool group:bool rsync_path \
     rsync_timeout:int set_remote_user:bool=yes ssh_connection_multiplexing:bool rsync_opts:list partial:bool verify_host:bool \
     private_key link_dest:list delay_updates:bool=yes use_ssh_args:bool",
    |call| Box::pin(synchronize(call)),
)
.of("ansible.posix");

const MARK: &str = "<<CHANGED>>";

async fn synchronize(call: &Call<'_>) -> Result<Reply> {
    let here = call.connection()?.settings();
    let own = call.setting.delegated_from.as_ref();
    // With both ends on one host, rsync runs there; so it does when the task is delegated.
    let runs_on_host = own.is_some() || here.for_openssh().is_none();
    let far = own.unwrap_or(here);
    let login = far.for_openssh().filter(|_| own.is_none_or(|own| own.place() != here.place()));
    let is_controller = own.is_none() || here.for_openssh().is_none();
    let end = |name: &str, is_far: bool| -> Result<String> {
        let path = call.operand(name)?;
        Ok(match &login {
            _ if path.starts_with("rsync://") => path.into(),
            Some((_, host)) if is_far && host.contains(':') => format!("[{host}]:{path}"),
            Some((_, host)) if is_far => format!("{host}:{path}"),
            _ if is_controller => on_controller(call, path),
            _ => path.into(),
        })
    };
    let pulls = call.word("mode") == "pull";
    let mut program = options(call)?;
    if let Some((options, _)) = &login {
        program = program
            .word(format!("--rsh={}", shell(call, options, own.is_none() || is_controller)?))
            .all(remote_program(call, far)?);
    }
    let program = program
        .word(format!("--out-format={MARK}%i %n%L"))
        .word(end("src", pulls)?)
        .word(end("dest", !pulls)?);
    let ran = match (runs_on_host, call.is_check()) {
        (true, true) => call.ask(&program).await?,
        (true, false) => call.try_change(&program).await?,
        (false, _) => run_here(&program).await?,
    };
    let ran = ran.checked(&program)?;
    let listed = ran.stdout.replace(MARK, "");
    let mut reply = Reply::new(ran.stdout.contains(MARK))
        .with("rc", 0)
        .with("cmd", program.words.join(" "))
        .with("msg", &listed);
    if reply.is("changed") {
        reply.add_summary_diff(call.word("dest"), &listed);
    }
    Ok(reply.with("stdout_lines", listed.lines().collect::<Value>()))
}

fn on_controller(call: &Call<'_>, path: &str) -> String {
    let usual = || call.vars().variables().inventory().playbook_dir().join(expand_path(path));
    let found =
        call.vars().find_file("files", path).unwrap_or_else(|_| usual()).display().to_string();
    if path.ends_with('/') && !found.ends_with('/') { found + "/" } else { found }
}

fn options(call: &Call<'_>) -> Result<Words> {
    ensure!(
        !call.flag("delete")
            || call.choice("recursive").unwrap_or(call.flag("archive"))
            || call.flag("dirs"),
        "delete needs recursive or dirs"
    );
    let mut program = words!["rsync"]
        .flag("--delay-updates", call.flag("delay_updates"))
        .flag("-F", call.flag("delay_updates"))
        .flag("--dry-run", call.is_check());
    let switches = [
        ("compress", "--compress"),
        ("delete", "--delete-after"),
        ("existing_only", "--existing"),
        ("checksum", "--checksum"),
    ];
    let more = [
        ("copy_links", "--copy-links"),
        ("archive", "--archive"),
        ("dirs", "--dirs"),
        ("partial", "--partial"),
    ];
    program = switches
        .iter()
        .chain(&more)
        .fold(program, |program, (name, flag)| program.flag(flag, call.flag(name)));
    for name in ["recursive", "links", "perms", "times", "owner", "group"] {
        program = program.all(
            call.choice(name)
                .filter(|on| *on != call.flag("archive"))
                .map(|on| format!("--{}{name}", if on { "" } else { "no-" })),
        );
    }
    let program = program
        .all(call.number("rsync_timeout").map(|seconds| format!("--timeout={seconds}")))
        .all(call.list("rsync_opts"));
    Ok(program
        .flag("-H", call.has("link_dest"))
        .all(call.list("link_dest").iter().map(|path| format!("--link-dest={path}"))))
}

/// The login that muster itself uses, host key checking included.
fn shell(call: &Call<'_>, login: &[String], has_our_files: bool) -> Result<String> {
    let own =
        words!["ssh", "-oBatchMode=yes"].flag("-Snone", !call.flag("ssh_connection_multiplexing"));
    let own = own.option("-p", call.number("dest_port")).option("-i", call.filled("private_key"));
    let is_useful = |option: &&String| {
        let option = option.to_lowercase();
        (call.flag("set_remote_user") || !option.starts_with("-ouser="))
            && (has_our_files || !option.contains("file="))
    };
    let words = own
        .flag("-oStrictHostKeyChecking=no", !has_our_files && !call.flag("verify_host"))
        .all(login.iter().filter(is_useful))
        .words;
    // rsync splits this itself, and knows quotes but no backslashes.
    ensure!(
        !words.iter().any(|word| word.contains('\'')),
        "an SSH option with a quote in it cannot be given to rsync"
    );
    Ok(words
        .iter()
        .map(|word| if word.contains([' ', '"']) { format!("'{word}'") } else { word.clone() })
        .collect::<Vec<_>>()
        .join(" "))
}

fn remote_program(call: &Call<'_>, far: &ConnectionSettings) -> Result<Option<String>> {
    let program = match call.filled("rsync_path") {
        None if call.setting.delegated_from.is_none() => {
            far.become_prefix()?.map(|prefix| format!("{prefix}rsync"))
        }
        stated => stated.map(str::to_owned),
    };
    Ok(program.map(|program| format!("--rsync-path={program}")))
}

/// In check mode the command has `--dry-run`.
async fn run_here(program: &Words) -> Result<Ran> {
    let mut command = tokio::process::Command::new("rsync");
    command.args(program.words.iter().skip(1)).stdin(Stdio::null()).kill_on_drop(true);
    let output = command.output().await.context("synchronize needs rsync on the controller")?;
    Ok(Ran {
        rc: output.status.code().unwrap_or(-1).into(),
        stdout: text_from(&output.stdout),
        stderr: text_from(&output.stderr),
    })
}
