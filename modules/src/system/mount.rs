//! `mount`.

use anyhow::{Result, ensure};
use muster_inventory::map;

use super::fstab::{self, Columns};
use crate::catalogue::{Spec, module};
use crate::files::{Extra, FileWriter, TextFile};
use crate::prefetch::prefetch;
use crate::program::{CommandLine, command_line};
use crate::{Call, Reply};

pub const MOUNT: Spec = module(
    "mount",
    "path|name:path! \
     state:absent,absent_from_fstab,mounted,present,unmounted,remounted,ephemeral! src:path \
     fstype opts opts_no_log:bool dump=0 passno=0 fstab:path=/etc/fstab boot:bool=yes backup:bool",
    |call| Box::pin(mount(call)),
)
.in_collection("ansible.posix");

/// What is mounted at the task's path.
struct Mounted {
    source: String,
    /// Whether the mount point is the same folder or file as the task's `src`.
    shows_src: bool,
    is_on_parents_device: bool,
}

async fn mount(call: &Call<'_>) -> Result<Reply> {
    let state = call.text_or_empty("state");
    if ["mounted", "present", "ephemeral"].contains(&state) {
        call.operand("src").and(call.required("fstype"))?;
    }
    hide_secrets(call);
    let mut reply = Reply::new(false).with_all(map! {
        "name" => call.text_or_empty("path"),
        "opts" => options(call),
        "dump" => call.text_or_empty("dump"),
        "passno" => call.text_or_empty("passno"),
        "boot" => if call.flag("boot") { "yes" } else { "no" },
        "backup_file" => "",
    });
    for name in ["src", "fstype", "fstab"].into_iter().filter(|name| call.has(name)) {
        reply.set(name, call.text_or_empty(name));
    }
    let _mount_lock = call.lock("mount").await?;
    prefetch!(call, call.read_ahead(call.text_or_empty("fstab")), mounted(call));
    let table = call.open(call.text_or_empty("fstab")).await?;
    let mounted = mounted(call).await?;
    let is_edited = edit_table(call, &table, &mut reply).await?;
    let has_acted = match state {
        // A mount that fstab did not list belongs to something else, such as a systemd unit.
        "absent" if is_edited => {
            if mounted.is_some() {
                unmount(call).await?;
            }
            remove_mount_point(call).await?;
            true
        }
        "unmounted" if mounted.is_some() => unmount(call).await.map(|()| true)?,
        "remounted" => {
            remount(call).await?;
            true
        }
        "mounted" | "ephemeral" => {
            let outcome = ensure_mounted(call, mounted, &table, is_edited).await;
            // The edit is undone on failure, because an fstab line that cannot be mounted would
            // stop the next boot.
            if outcome.is_err() && is_edited {
                restore_table(call, table).await?;
            }
            outcome?
        }
        _ => false,
    };
    Ok(reply.with("changed", is_edited || has_acted))
}

fn hide_secrets(call: &Call<'_>) {
    let options = call.text_or_empty("opts");
    if call.flag("opts_no_log") && !options.is_empty() {
        call.task.run.keep_secret(options);
    }
    for (name, value) in options.split(',').filter_map(|option| option.split_once('=')) {
        if ["pass", "password", "password2", "secret"].contains(&name) && !value.is_empty() {
            call.task.run.keep_secret(value);
        }
    }
}

fn options(call: &Call<'_>) -> String {
    let given = call.non_empty("opts").unwrap_or("defaults");
    if call.flag("boot") { given.into() } else { format!("{given},noauto") }
}

fn is_bind(call: &Call<'_>) -> bool {
    call.text_or_empty("opts").split(',').any(|option| ["bind", "rbind"].contains(&option))
}

async fn mounted(call: &Call<'_>) -> Result<Option<Mounted>> {
    let script = call
        .script(include_str!("mount.sh"))
        .args([call.text_or_empty("path"), call.text_or_empty("src")]);
    let found = call.probe(script).await?;
    let real_path = match found.filled("real_path") {
        Some(path) => path,
        // The path of a stale NFS or FUSE mount cannot be resolved, and it can still be unmounted.
        None if ["absent", "unmounted"].contains(&call.text_or_empty("state")) => {
            call.text_or_empty("path").trim_end_matches('/').to_owned()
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

fn wanted_entry(call: &Call<'_>) -> Columns {
    let options = options(call);
    ["src", "path", "fstype", "opts", "dump", "passno"]
        .map(|name| fstab::escape(if name == "opts" { &options } else { call.text_or_empty(name) }))
}

/// Edits fstab as the task's `state` asks. Returns whether an entry changed.
async fn edit_table(call: &Call<'_>, table: &TextFile, reply: &mut Reply) -> Result<bool> {
    let wanted = wanted_entry(call);
    let new = match call.text_or_empty("state") {
        "mounted" | "present" => fstab::with_entry(table.or_empty(), &wanted),
        "absent" | "absent_from_fstab" => fstab::without_entry(table.or_empty(), &wanted),
        "ephemeral" => return Ok(false),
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
        FileWriter { backup: call.flag("backup"), in_place: true, ..FileWriter::default() };
    let saved = table.save(call, &new, &writer).await?;
    if let Some(backup) = saved.values.get("backup_file") {
        reply.set("backup_file", backup);
    }
    reply.merge_changes(saved);
    Ok(true)
}

async fn restore_table(call: &Call<'_>, table: TextFile) -> Result<()> {
    let old = table.or_empty().to_owned();
    drop(table);
    let writer = FileWriter { in_place: true, ..FileWriter::default() };
    call.open(call.text_or_empty("fstab")).await?.save(call, &old, &writer).await.map(drop)
}

/// Returns whether it mounted or remounted. `table` is as it was before any edit.
async fn ensure_mounted(
    call: &Call<'_>,
    mounted: Option<Mounted>,
    table: &TextFile,
    is_edited: bool,
) -> Result<bool> {
    let Some(mounted) = mounted else { return create_and_mount(call).await.map(|()| true) };
    if call.text_or_empty("state") == "ephemeral" {
        ensure!(
            mounted.shows_src || mounted.source == call.text_or_empty("src"),
            "Ephemeral mount point is already mounted with a different source than the specified \
             one."
        );
        return remount(call).await.map(|()| true);
    }
    // A remount cannot change the source of a bind mount.
    if is_bind(call) && !mounted.shows_src && (is_edited || mounted.is_on_parents_device) {
        // A mount on top of the old one would also appear on the old source, where mounts are
        // shared.
        if fstab::has_other_source(table.or_empty(), &wanted_entry(call)) {
            unmount(call).await?;
        }
        return create_and_mount(call).await.map(|()| true);
    }
    if is_edited {
        remount(call).await?;
    }
    Ok(is_edited)
}

/// Creates the mount point if it is missing, and mounts. The folders that were created are removed
/// again if the mount fails.
async fn create_and_mount(call: &Call<'_>) -> Result<()> {
    let path = call.text_or_empty("path");
    let info = call.inspect(path, Extra::Nothing).await?;
    let is_new = info.lstat().is_none();
    if is_new {
        call.make_folder(path).await?;
    }
    let outcome = run(call, &mount_command(call, None), "mounting").await;
    if outcome.is_err() && is_new {
        call.try_change(&command_line!["rmdir", path].args(info.missing_folders().iter().rev()))
            .await?;
    }
    outcome
}

fn mount_command(call: &Call<'_>, first_options: Option<&str>) -> CommandLine {
    let program = command_line!["mount"].option("-o", first_options);
    let program = if call.text_or_empty("state") == "ephemeral" {
        program
            .args(["-t", call.text_or_empty("fstype")])
            .option("-o", Some(options(call)).filter(|options| options != "defaults"))
            .arg(call.text_or_empty("src"))
    } else {
        program
            .option("-T", Some(call.text_or_empty("fstab")).filter(|table| *table != "/etc/fstab"))
    };
    program.arg(call.text_or_empty("path"))
}

/// Remounts the path. A file system that cannot be remounted is unmounted and mounted instead.
async fn remount(call: &Call<'_>) -> Result<()> {
    let options = options(call);
    if call.text_or_empty("state") == "remounted" && options != "defaults" {
        // Mounting again would take the options from fstab, and lose these.
        let program = mount_command(call, Some(&format!("remount,{options}")));
        return run(call, &program, "remounting").await;
    }
    if !call.try_change(&mount_command(call, Some("remount"))).await?.is_ok() {
        run(call, &command_line!["umount", call.text_or_empty("path")], "remounting").await?;
        run(call, &mount_command(call, None), "remounting").await?;
    }
    Ok(())
}

async fn unmount(call: &Call<'_>) -> Result<()> {
    run(call, &command_line!["umount", call.text_or_empty("path")], "unmounting").await
}

async fn remove_mount_point(call: &Call<'_>) -> Result<()> {
    let path = call.text_or_empty("path");
    if call.inspect(path, Extra::Nothing).await?.entry.is_some() {
        run(call, &command_line!["rmdir", path], "rmdir").await?;
    }
    Ok(())
}

/// Runs a program that must succeed. The error leaves out the command line, whose options may hold
/// a password.
async fn run(call: &Call<'_>, program: &CommandLine, action: &str) -> Result<()> {
    let result = call.try_change(program).await?;
    ensure!(
        result.is_ok(),
        "Error {action} {}: {}",
        call.text_or_empty("path"),
        result.combined_output().trim()
    );
    Ok(())
}
