//! `mount`.

use anyhow::{Result, ensure};
use muster_inventory::map;

use super::fstab::{self, Columns};
use crate::arguments::{HostPath, TextField, arguments, choices, named};
use crate::catalogue::{Spec, module};
use crate::files::{Extra, FileWriter, InPlace, TextFile};
use crate::prefetch::prefetch;
use crate::program::{CommandLine, command_line};
use crate::{Call, Reply};

pub const MOUNT: Spec = module!("mount", MountArgs, mount).in_collection("ansible.posix");

arguments! {
    struct MountArgs {
        #[aliases("name")]
        path: HostPath,
        state: State,
        src: Option<HostPath>,
        fstype: Option<String>,
        opts: Option<String>,
        opts_no_log: bool,
        dump: String = "0",
        passno: String = "0",
        fstab: HostPath = "/etc/fstab",
        boot: bool = true,
        backup: bool,
    }
}

choices! {
    enum State {
        Absent = "absent",
        AbsentFromFstab = "absent_from_fstab",
        Mounted = "mounted",
        Present = "present",
        Unmounted = "unmounted",
        Remounted = "remounted",
        Ephemeral = "ephemeral",
    }
}

/// What is mounted at the task's path.
struct Mounted {
    source: String,
    /// Whether the mount point is the same folder or file as the task's `src`.
    shows_src: bool,
    is_on_parents_device: bool,
}

async fn mount(call: &Call<'_>, args: &MountArgs) -> Result<Reply> {
    let state = args.state;
    if matches!(state, State::Mounted | State::Present | State::Ephemeral) {
        named!(args.src).operand()?;
        named!(args.fstype).required()?;
    }
    hide_secrets(call, args);
    let mut reply = Reply::new(false).with_all(map! {
        "name" => &args.path,
        "opts" => options(args),
        "dump" => &args.dump,
        "passno" => &args.passno,
        "boot" => if args.boot { "yes" } else { "no" },
        "backup_file" => "",
    });
    if let Some(src) = &args.src {
        reply.set("src", src);
    }
    if let Some(fstype) = &args.fstype {
        reply.set("fstype", fstype);
    }
    reply.set("fstab", &args.fstab);
    let _mount_lock = call.lock("mount").await?;
    prefetch!(call, call.read_ahead(&args.fstab), mounted(call, args));
    let table = call.open(&args.fstab).await?;
    let mounted = mounted(call, args).await?;
    let is_edited = edit_table(call, args, &table, &mut reply).await?;
    let has_acted = match state {
        // A mount that fstab did not list belongs to something else, such as a systemd unit.
        State::Absent if is_edited => {
            if mounted.is_some() {
                unmount(call, args).await?;
            }
            remove_mount_point(call, args).await?;
            true
        }
        State::Unmounted if mounted.is_some() => unmount(call, args).await.map(|()| true)?,
        State::Remounted => {
            remount(call, args).await?;
            true
        }
        State::Mounted | State::Ephemeral => {
            let outcome = ensure_mounted(call, args, mounted, &table, is_edited).await;
            // The edit is undone on failure, because an fstab line that cannot be mounted would
            // stop the next boot.
            if outcome.is_err() && is_edited {
                restore_table(call, args, table).await?;
            }
            outcome?
        }
        _ => false,
    };
    Ok(reply.with("changed", is_edited || has_acted))
}

fn hide_secrets(call: &Call<'_>, args: &MountArgs) {
    let options = args.opts.or_empty();
    if args.opts_no_log && !options.is_empty() {
        call.task.run.keep_secret(options);
    }
    for (name, value) in options.split(',').filter_map(|option| option.split_once('=')) {
        if ["pass", "password", "password2", "secret"].contains(&name) && !value.is_empty() {
            call.task.run.keep_secret(value);
        }
    }
}

fn options(args: &MountArgs) -> String {
    let given = args.opts.non_empty().unwrap_or("defaults");
    if args.boot { given.into() } else { format!("{given},noauto") }
}

fn is_bind(args: &MountArgs) -> bool {
    args.opts.or_empty().split(',').any(|option| ["bind", "rbind"].contains(&option))
}

async fn mounted(call: &Call<'_>, args: &MountArgs) -> Result<Option<Mounted>> {
    let script =
        call.script(include_str!("mount.sh")).args([args.path.as_str(), args.src.or_empty()]);
    let found = call.probe(script).await?;
    let real_path = match found.filled("real_path") {
        Some(path) => path,
        // The path of a stale NFS or FUSE mount cannot be resolved, and it can still be unmounted.
        None if matches!(args.state, State::Absent | State::Unmounted) => {
            args.path.trim_end_matches('/').to_owned()
        }
        None => return Ok(None),
    };
    let source = found.text("mounts").lines().rev().find_map(|line| {
        let mut columns = line.split(' ').map(fstab::unescape);
        columns.next().filter(|_| columns.next().as_ref() == Some(&real_path))
    });
    Ok(source.map(|source| Mounted {
        source,
        shows_src: found.has("shows_src"),
        is_on_parents_device: matches!(&found.words("devices")[..], [device, parent] if device == parent),
    }))
}

fn wanted_entry(args: &MountArgs) -> Columns {
    let options = options(args);
    [args.src.or_empty(), &args.path, args.fstype.or_empty(), &options, &args.dump, &args.passno]
        .map(fstab::escape)
}

/// Edits fstab as the task's `state` asks. Returns whether an entry changed.
async fn edit_table(
    call: &Call<'_>,
    args: &MountArgs,
    table: &TextFile,
    reply: &mut Reply,
) -> Result<bool> {
    let wanted = wanted_entry(args);
    let new = match args.state {
        State::Mounted | State::Present => fstab::with_entry(table.or_empty(), &wanted),
        State::Absent | State::AbsentFromFstab => fstab::without_entry(table.or_empty(), &wanted),
        State::Ephemeral => return Ok(false),
        _ => table.or_empty().to_owned(),
    };
    if new == table.or_empty() {
        // Ansible creates a missing table, and does not count that as a change.
        if table.content.is_none() {
            table.save(call, "", &FileWriter::default()).await?;
        }
        return Ok(false);
    }
    let writer =
        FileWriter { backup: args.backup, in_place: InPlace::Allowed, ..FileWriter::default() };
    let saved = table.save(call, &new, &writer).await?;
    if let Some(backup) = saved.values.get("backup_file") {
        reply.set("backup_file", backup);
    }
    reply.merge_changes(saved);
    Ok(true)
}

async fn restore_table(call: &Call<'_>, args: &MountArgs, table: TextFile) -> Result<()> {
    let old = table.or_empty().to_owned();
    drop(table);
    let writer = FileWriter { in_place: InPlace::Allowed, ..FileWriter::default() };
    call.open(&args.fstab).await?.save(call, &old, &writer).await.map(drop)
}

/// Returns whether it mounted or remounted. `table` is as it was before any edit.
async fn ensure_mounted(
    call: &Call<'_>,
    args: &MountArgs,
    mounted: Option<Mounted>,
    table: &TextFile,
    is_edited: bool,
) -> Result<bool> {
    let Some(mounted) = mounted else { return create_and_mount(call, args).await.map(|()| true) };
    if args.state == State::Ephemeral {
        ensure!(
            mounted.shows_src || mounted.source == args.src.or_empty(),
            "Ephemeral mount point is already mounted with a different source than the specified \
             one."
        );
        return remount(call, args).await.map(|()| true);
    }
    // A remount cannot change the source of a bind mount.
    if is_bind(args) && !mounted.shows_src && (is_edited || mounted.is_on_parents_device) {
        // A mount on top of the old one would also appear on the old source, where mounts are
        // shared.
        if fstab::has_other_source(table.or_empty(), &wanted_entry(args)) {
            unmount(call, args).await?;
        }
        return create_and_mount(call, args).await.map(|()| true);
    }
    if is_edited {
        remount(call, args).await?;
    }
    Ok(is_edited)
}

/// Creates the mount point if it is missing, and mounts. The folders that were created are removed
/// again if the mount fails.
async fn create_and_mount(call: &Call<'_>, args: &MountArgs) -> Result<()> {
    let path = args.path.as_str();
    let info = call.inspect(path, Extra::Nothing).await?;
    let is_new = info.lstat().is_none();
    if is_new {
        call.make_folder(path).await?;
    }
    let outcome = run(call, args, &mount_command(args, None), "mounting").await;
    if outcome.is_err() && is_new {
        call.try_change(&command_line!["rmdir", path].args(info.missing_folders().iter().rev()))
            .await?;
    }
    outcome
}

fn mount_command(args: &MountArgs, first_options: Option<&str>) -> CommandLine {
    let program = command_line!["mount"].option("-o", first_options);
    let program = if args.state == State::Ephemeral {
        program
            .args(["-t", args.fstype.or_empty()])
            .option("-o", Some(options(args)).filter(|options| options != "defaults"))
            .arg(args.src.or_empty())
    } else {
        program.option("-T", Some(args.fstab.as_str()).filter(|table| *table != "/etc/fstab"))
    };
    program.arg(&args.path)
}

/// Remounts the path. A file system that cannot be remounted is unmounted and mounted instead.
async fn remount(call: &Call<'_>, args: &MountArgs) -> Result<()> {
    let options = options(args);
    if args.state == State::Remounted && options != "defaults" {
        // Mounting again would take the options from fstab, and lose these.
        let program = mount_command(args, Some(&format!("remount,{options}")));
        return run(call, args, &program, "remounting").await;
    }
    if !call.try_change(&mount_command(args, Some("remount"))).await?.is_ok() {
        run(call, args, &command_line!["umount", &args.path], "remounting").await?;
        run(call, args, &mount_command(args, None), "remounting").await?;
    }
    Ok(())
}

async fn unmount(call: &Call<'_>, args: &MountArgs) -> Result<()> {
    run(call, args, &command_line!["umount", &args.path], "unmounting").await
}

async fn remove_mount_point(call: &Call<'_>, args: &MountArgs) -> Result<()> {
    let path = args.path.as_str();
    if call.inspect(path, Extra::Nothing).await?.entry.is_some() {
        run(call, args, &command_line!["rmdir", path], "rmdir").await?;
    }
    Ok(())
}

/// Runs a program that must succeed. The error leaves out the command line, whose options may hold
/// a password.
async fn run(call: &Call<'_>, args: &MountArgs, program: &CommandLine, action: &str) -> Result<()> {
    let result = call.try_change(program).await?;
    ensure!(result.is_ok(), "Error {action} {}: {}", args.path, result.combined_output().trim());
    Ok(())
}
