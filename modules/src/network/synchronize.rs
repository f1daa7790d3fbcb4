//! `synchronize`: `rsync` between the controller, or the host that the task is delegated to, and the task's host.

use std::path::PathBuf;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use muster_inventory::{Value, expand_path, text_from};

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
    ensure!(!call.word("src").is_empty(), "src is empty");
    let here = call.connection()?.settings();
    let own = call.setting.delegated_from.as_ref();
    // With both ends on one host, rsync runs there; so it does when the task is delegated.
    let runs_on_host = own.is_some() || here.for_openssh().is_none();
    let far = own.unwrap_or(here);
    let login = far.for_openssh().filter(|_| own.is_none_or(|own| own.place() != here.place()));
    let is_controller = own.is_none() || here.for_openssh().is_none();
    ensure!(
        login.is_none() || !far.has_pinned_keys(),
        "rsync's ssh cannot check muster_host_key; put the key in known_hosts instead"
    );
    let login_options = login.as_ref().map_or(&[][..], |(options, _)| options.as_slice());
    let has_own_shell = call.list("rsync_opts").iter().any(|option| option.starts_with("--rsh"));
    // The task's own remote shell gets none of the connection's options, so the user goes before the host.
    let user = login_options.iter().find_map(|option| option.strip_prefix("-oUser="));
    let user = user.filter(|_| has_own_shell && call.flag("set_remote_user"));
    let user = user.map(|user| format!("{user}@")).unwrap_or_default();
    let end = async |name: &str, is_far: bool| -> Result<String> {
        let path = call.operand(name)?;
        Ok(match &login {
            // It names a host itself.
            _ if path.contains(':') && !path.starts_with('/') => path.into(),
            Some((_, host)) if is_far && host.contains(':') => format!("{user}[{host}]:{path}"),
            Some((_, host)) if is_far => format!("{user}{host}:{path}"),
            _ if is_controller => on_controller(call, path)?,
            _ => call.host_path(path).await?,
        })
    };
    let pulls = call.word("mode") == "pull";
    let ends = [end("src", pulls).await?, end("dest", !pulls).await?];
    let mut program = options(call)?;
    if !ends.iter().any(|end| end.starts_with("rsync://"))
        && ends.iter().any(|end| end.contains(':'))
    {
        program = program.word(format!("--rsh={}", shell(call, login_options, is_controller)?));
    }
    let remote_program = match call.filled("rsync_path") {
        None if login.is_some() => far.become_prefix()?.map(|prefix| format!("{prefix}rsync")),
        stated => stated.map(str::to_owned),
    };
    // rsync takes the last of an option, so the task's own come after these.
    program = program.all(remote_program.map(|path| format!("--rsync-path={path}")));
    program = program.all(call.list("rsync_opts")).flag("-H", call.has("link_dest"));
    for path in call.list("link_dest") {
        let path = if is_controller { in_playbook_folder(call, &path) } else { path };
        program = program.word(format!("--link-dest={path}"));
    }
    let program = program.word(format!("--out-format={MARK}%i %n%L")).all(ends);
    let ran = match (runs_on_host, call.is_check()) {
        (true, true) => call.ask(&program).await?,
        (true, false) => call.try_change(&program).await?,
        (false, _) => run_here(call, &program).await?,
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

fn playbook_folder(call: &Call<'_>) -> PathBuf {
    call.vars().variables().inventory().playbook_dir()
}

fn in_playbook_folder(call: &Call<'_>, path: &str) -> String {
    playbook_folder(call).join(expand_path(path)).display().to_string()
}

fn on_controller(call: &Call<'_>, path: &str) -> Result<String> {
    // To rsync, `/./` and a final `/.` have a meaning. Ansible keeps them in an absolute path and in one
    // that it finds in `files`, and tidies them away elsewhere.
    let role = call.vars().get::<PathBuf>("role_path")?;
    let as_written = role.unwrap_or_else(|| playbook_folder(call)).join("files").join(path);
    let found = if as_written.exists() {
        as_written.display().to_string()
    } else {
        match call.vars().find_file("files", path) {
            Ok(found) if !path.starts_with('/') => found.display().to_string(),
            _ => in_playbook_folder(call, path),
        }
    };
    Ok(if path.ends_with('/') && !found.ends_with('/') { found + "/" } else { found })
}

fn options(call: &Call<'_>) -> Result<Words> {
    ensure!(
        !call.flag("delete")
            || call.choice("recursive").unwrap_or(call.flag("archive"))
            || call.flag("dirs"),
        "delete needs recursive or dirs"
    );
    let rsync = call.vars().get::<String>("ansible_rsync_path")?.filter(|path| !path.is_empty());
    let mut program = words![rsync.as_deref().unwrap_or("rsync")]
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
    Ok(program.all(call.number("rsync_timeout").map(|seconds| format!("--timeout={seconds}"))))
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
            && !(call.flag("verify_host") && option == "-ostricthostkeychecking=no")
            && (has_our_files || !option.starts_with("-f"))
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

/// In check mode the command has `--dry-run`.
async fn run_here(call: &Call<'_>, program: &Words) -> Result<Ran> {
    let (rsync, arguments) = program.words.split_first().context("there is no command")?;
    let mut command = tokio::process::Command::new(rsync);
    command.args(arguments).stdin(Stdio::null()).kill_on_drop(true);
    command.envs(call.setting.environment.iter().cloned()).current_dir(playbook_folder(call));
    let output = command.output().await.context("synchronize needs rsync on the controller")?;
    Ok(Ran {
        rc: output.status.code().unwrap_or(-1).into(),
        stdout: text_from(&output.stdout),
        stderr: text_from(&output.stderr),
    })
}
