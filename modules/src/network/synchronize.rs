//! `synchronize`: `rsync` between the controller, or the host that the task is delegated to, and
//! the task's host.

use std::path::PathBuf;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use muster_inventory::{Value, expand_path, text_from};

use crate::arguments::{NamedText, TextField, arguments, choices, named, with_names};
use crate::catalogue::{Spec, module};
use crate::program::{CommandLine, CommandResult, command_line};
use crate::{Call, Reply};

pub const SYNCHRONIZE: Spec =
    module!("synchronize", SynchronizeArgs, synchronize).in_collection("ansible.posix");

arguments! {
    struct SynchronizeArgs {
        src: String,
        dest: String,
        dest_port: Option<i64>,
        mode: Mode = Mode::Push,
        archive: bool = true,
        checksum: bool,
        compress: bool = true,
        existing_only: bool,
        delete: bool,
        dirs: bool,
        recursive: Option<bool>,
        links: Option<bool>,
        copy_links: bool,
        perms: Option<bool>,
        times: Option<bool>,
        owner: Option<bool>,
        group: Option<bool>,
        rsync_path: Option<String>,
        rsync_timeout: Option<i64>,
        set_remote_user: bool = true,
        ssh_connection_multiplexing: bool,
        rsync_opts: Vec<String>,
        partial: bool,
        verify_host: bool,
        private_key: Option<String>,
        link_dest: Option<Vec<String>>,
        delay_updates: bool = true,
        #[expect(dead_code, reason = "ssh always gets the connection's options")]
        use_ssh_args: bool,
    }
}

choices! {
    enum Mode {
        Pull = "pull",
        Push = "push",
    }
}

const CHANGE_MARKER: &str = "<<CHANGED>>";

async fn synchronize(call: &Call<'_>, args: &SynchronizeArgs) -> Result<Reply> {
    ensure!(!args.src.is_empty(), "src is empty");
    let connection = call.connection()?.settings();
    let delegated_from = call.task.delegated_from.as_ref();
    // rsync runs on the host if both ends are on that host, or if the task is delegated.
    let runs_on_host = delegated_from.is_some() || connection.for_openssh().is_none();
    let remote = delegated_from.unwrap_or(connection);
    let login = remote.for_openssh().filter(|_| {
        delegated_from
            .is_none_or(|delegated_from| delegated_from.machine_key() != connection.machine_key())
    });
    let is_controller = delegated_from.is_none() || connection.for_openssh().is_none();
    ensure!(
        login.is_none() || !remote.has_pinned_keys(),
        "rsync's ssh cannot check muster_host_key; put the key in known_hosts instead"
    );
    let login_options = login.as_ref().map_or(&[][..], |(options, _)| options.as_slice());
    let has_own_shell = args.rsync_opts.iter().any(|option| option.starts_with("--rsh"));
    // The task's own remote shell gets none of the connection's options, so the user goes before
    // the host.
    let user = login_options.iter().find_map(|option| option.strip_prefix("-oUser="));
    let user = user.filter(|_| has_own_shell && args.set_remote_user);
    let user = user.map(|user| format!("{user}@")).unwrap_or_default();
    let endpoint = async |argument: NamedText<'_>, is_remote: bool| -> Result<String> {
        let path = argument.operand()?;
        Ok(match &login {
            // The path already names a host.
            _ if path.contains(':') && !path.starts_with('/') => path.into(),
            Some((_, host)) if is_remote && host.contains(':') => format!("{user}[{host}]:{path}"),
            Some((_, host)) if is_remote => format!("{user}{host}:{path}"),
            _ if is_controller => controller_path(call, path)?,
            _ => call.host_path(path).await?,
        })
    };
    let pulls = args.mode == Mode::Pull;
    let endpoints =
        [endpoint(named!(args.src), pulls).await?, endpoint(named!(args.dest), !pulls).await?];
    let mut program = options(call, args)?;
    if !endpoints.iter().any(|endpoint| endpoint.starts_with("rsync://"))
        && endpoints.iter().any(|endpoint| endpoint.contains(':'))
    {
        program = program.arg(format!("--rsh={}", shell(args, login_options, is_controller)?));
    }
    let remote_program = match args.rsync_path.non_empty() {
        None if login.is_some() => remote.become_prefix()?.map(|prefix| format!("{prefix}rsync")),
        given => given.map(str::to_owned),
    };
    // rsync takes the last of an option, so the task's own come after these.
    program = program.args(remote_program.map(|path| format!("--rsync-path={path}")));
    program = program.args(&args.rsync_opts).flag("-H", args.link_dest.is_some());
    for path in args.link_dest.iter().flatten() {
        let path = if is_controller { in_playbook_folder(call, path) } else { path.clone() };
        program = program.arg(format!("--link-dest={path}"));
    }
    let program = program.arg(format!("--out-format={CHANGE_MARKER}%i %n%L")).args(endpoints);
    let result = match (runs_on_host, call.is_check()) {
        (true, true) => call.query(&program).await?,
        (true, false) => call.try_change(&program).await?,
        (false, _) => run_on_controller(call, &program).await?,
    };
    let result = result.checked(&program)?;
    let listed = result.stdout.replace(CHANGE_MARKER, "");
    let mut reply = Reply::new(result.stdout.contains(CHANGE_MARKER))
        .with("rc", 0)
        .with("cmd", program.words.join(" "))
        .with("msg", &listed);
    if reply.is("changed") {
        reply.add_prepared_diff(&args.dest, &listed, false);
    }
    Ok(reply.with("stdout_lines", listed.lines().collect::<Value>()))
}

fn playbook_folder(call: &Call<'_>) -> PathBuf {
    call.vars().variables().inventory().playbook_dir()
}

fn in_playbook_folder(call: &Call<'_>, path: &str) -> String {
    playbook_folder(call).join(expand_path(path)).display().to_string()
}

fn controller_path(call: &Call<'_>, path: &str) -> Result<String> {
    // To rsync, `/./` and a final `/.` have a meaning. Ansible keeps them in an absolute path and
    // in one that it finds in `files`, and tidies them away elsewhere.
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

fn options(call: &Call<'_>, args: &SynchronizeArgs) -> Result<CommandLine> {
    ensure!(
        !args.delete || args.recursive.unwrap_or(args.archive) || args.dirs,
        "delete needs recursive or dirs"
    );
    let rsync = call.vars().get::<String>("ansible_rsync_path")?.filter(|path| !path.is_empty());
    let mut program = command_line![rsync.as_deref().unwrap_or("rsync")]
        .flag("--delay-updates", args.delay_updates)
        .flag("-F", args.delay_updates)
        .flag("--dry-run", call.is_check())
        .flag("--compress", args.compress)
        .flag("--delete-after", args.delete)
        .flag("--existing", args.existing_only)
        .flag("--checksum", args.checksum)
        .flag("--copy-links", args.copy_links)
        .flag("--archive", args.archive)
        .flag("--dirs", args.dirs)
        .flag("--partial", args.partial);
    let parts_of_archive =
        with_names!(args.recursive, args.links, args.perms, args.times, args.owner, args.group);
    for (name, given) in parts_of_archive {
        let differing = given.filter(|on| *on != args.archive);
        program =
            program.args(differing.map(|on| format!("--{}{name}", if on { "" } else { "no-" })));
    }
    Ok(program.args(args.rsync_timeout.map(|seconds| format!("--timeout={seconds}"))))
}

/// The ssh command for rsync's `--rsh`. It logs in as muster itself does, including host key
/// checking.
fn shell(args: &SynchronizeArgs, login: &[String], is_controller: bool) -> Result<String> {
    let ssh =
        command_line!["ssh", "-oBatchMode=yes"].flag("-Snone", !args.ssh_connection_multiplexing);
    let ssh = ssh.option("-p", args.dest_port).option("-i", args.private_key.non_empty());
    let is_useful = |option: &&String| {
        let option = option.to_lowercase();
        (args.set_remote_user || !option.starts_with("-ouser="))
            && (is_controller || !option.contains("file="))
            && !(args.verify_host && option == "-ostricthostkeychecking=no")
            && (is_controller || !option.starts_with("-f"))
    };
    let words = ssh
        .flag("-oStrictHostKeyChecking=no", !is_controller && !args.verify_host)
        .args(login.iter().filter(is_useful))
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

/// Runs rsync on the controller. It runs in check mode too, where the command has `--dry-run`.
async fn run_on_controller(call: &Call<'_>, program: &CommandLine) -> Result<CommandResult> {
    let (rsync, arguments) = program.words.split_first().context("there is no command")?;
    let mut command = tokio::process::Command::new(rsync);
    command.args(arguments).stdin(Stdio::null()).kill_on_drop(true);
    command.envs(call.task.environment.iter().cloned()).current_dir(playbook_folder(call));
    let output = command.output().await.context("synchronize needs rsync on the controller")?;
    Ok(CommandResult {
        rc: output.status.code().unwrap_or(-1).into(),
        stdout: text_from(&output.stdout),
        stderr: text_from(&output.stderr),
    })
}
