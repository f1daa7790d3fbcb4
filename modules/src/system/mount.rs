//! `mount`.

use anyhow::{Result, ensure};
use muster_inventory::map;

use super::fstab::{self, Columns};
use crate::catalogue::{Spec, module};
use crate::files::{Also, Text, Writing};
use crate::foresight::foresee;
use crate::program::{Words, words};
use crate::{Call, Reply};

pub const MOUNT: Spec = module(
    "mount",
    "path|name:path! state:absent,absent_from_fstab,mounted,present,unmounted,remounted,ephemeral! src:path fstype \
     opts opts_no_log:bool dump=0 passno=0 fstab:path=/etc/fstab boot:bool=yes backup:bool",
    |call| Box::pin(mount(call)),
)
.of("ansible.posix");

/// What is mounted at the task's path.
struct Mounted {
    source: String,
    /// The path shows the very folder or file that the task has as `src`.
    shows_src: bool,
    is_on_parents_device: bool,
}

async fn mount(call: &Call<'_>) -> Result<Reply> {
    let state = call.word("state");
    if ["mounted", "present", "ephemeral"].contains(&state) {
        call.operand("src").and(call.required("fstype"))?;
    }
    hide_secrets(call);
    let mut reply = Reply::new(false).with_all(map! {
        "name" => call.word("path"),
        "opts" => options(call),
        "dump" => call.word("dump"),
        "passno" => call.word("passno"),
        "boot" => if call.flag("boot") { "yes" } else { "no" },
        "backup_file" => "",
    });
    for name in ["src", "fstype", "fstab"].into_iter().filter(|name| call.has(name)) {
        reply.set(name, call.word(name));
    }
    let _mount_lock = call.take_turn("mount").await?;
    foresee!(call, call.read_ahead(call.word("fstab")), mounted(call));
    let table = call.open(call.word("fstab")).await?;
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
            // A line that cannot be mounted would stop the next boot.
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
    let options = call.word("opts");
    if call.flag("opts_no_log") && !options.is_empty() {
        call.setting.run.keep_secret(options);
    }
    for (name, value) in options.split(',').filter_map(|option| option.split_once('=')) {
        if ["pass", "password", "password2", "secret"].contains(&name) && !value.is_empty() {
            call.setting.run.keep_secret(value);
        }
    }
}

fn options(call: &Call<'_>) -> String {
    let given = call.filled("opts").unwrap_or("defaults");
    if call.flag("boot") { given.into() } else { format!("{given},noauto") }
}

fn is_bind(call: &Call<'_>) -> bool {
    call.word("opts").split(',').any(|option| ["bind", "rbind"].contains(&option))
}

async fn mounted(call: &Call<'_>) -> Result<Option<Mounted>> {
    let script = call.script(include_str!("mount.sh")).args([call.word("path"), call.word("src")]);
    let found = call.probe(script).await?;
    let real_path = match found.filled("real_path") {
        Some(path) => path,
        // The path of a stale NFS or FUSE mount cannot be resolved, and it can still be unmounted.
        None if ["absent", "unmounted"].contains(&call.word("state")) => {
            call.word("path").trim_end_matches('/').to_owned()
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
        is_on_parents_device: matches!(&found.words("devices")[..], [own, parent] if own == parent),
    }))
}

fn wanted_entry(call: &Call<'_>) -> Columns {
    let options = options(call);
    ["src", "path", "fstype", "opts", "dump", "passno"]
        .map(|name| fstab::escape(if name == "opts" { &options } else { call.word(name) }))
}

/// Returns whether an entry changed.
async fn edit_table(call: &Call<'_>, table: &Text, reply: &mut Reply) -> Result<bool> {
    let wanted = wanted_entry(call);
    let new = match call.word("state") {
        "mounted" | "present" => fstab::with_entry(table.or_empty(), &wanted),
        "absent" | "absent_from_fstab" => fstab::without_entry(table.or_empty(), &wanted),
        "ephemeral" => return Ok(false),
        _ => table.or_empty().to_owned(),
    };
    if new == table.or_empty() {
        // Ansible creates a missing table, and does not count that as a change.
        if table.content.is_none() {
            table.save(call, "", &Writing::default()).await?;
        }
        return Ok(false);
    }
    let writing = Writing { backup: call.flag("backup"), in_place: true, ..Writing::default() };
    let saved = table.save(call, &new, &writing).await?;
    if let Some(backup) = saved.values.get("backup_file") {
        reply.set("backup_file", backup);
    }
    reply.absorb(saved);
    Ok(true)
}

async fn restore_table(call: &Call<'_>, table: Text) -> Result<()> {
    let old = table.or_empty().to_owned();
    drop(table);
    let writing = Writing { in_place: true, ..Writing::default() };
    call.open(call.word("fstab")).await?.save(call, &old, &writing).await.map(drop)
}

/// Returns whether it mounted or remounted. `table` is as it was before any edit.
async fn ensure_mounted(
    call: &Call<'_>,
    mounted: Option<Mounted>,
    table: &Text,
    is_edited: bool,
) -> Result<bool> {
    let Some(mounted) = mounted else { return mount_anew(call).await.map(|()| true) };
    if call.word("state") == "ephemeral" {
        ensure!(
            mounted.shows_src || mounted.source == call.word("src"),
            "Ephemeral mount point is already mounted with a different source than the specified one."
        );
        return remount(call).await.map(|()| true);
    }
    // A remount cannot change the source of a bind mount.
    if is_bind(call) && !mounted.shows_src && (is_edited || mounted.is_on_parents_device) {
        // A mount on top of the old one would also appear on the old source, where mounts are shared.
        if fstab::has_other_source(table.or_empty(), &wanted_entry(call)) {
            unmount(call).await?;
        }
        return mount_anew(call).await.map(|()| true);
    }
    if is_edited {
        remount(call).await?;
    }
    Ok(is_edited)
}

/// Folders that are made for the mount point are removed again if the mount fails.
async fn mount_anew(call: &Call<'_>) -> Result<()> {
    let path = call.word("path");
    let look = call.look(path, Also::Nothing).await?;
    let is_new = look.own().is_none();
    if is_new {
        call.make_folder(path).await?;
    }
    let outcome = run(call, &mount_command(call, None), "mounting").await;
    if outcome.is_err() && is_new {
        call.try_change(&words!["rmdir", path].all(look.missing_folders().iter().rev())).await?;
    }
    outcome
}

fn mount_command(call: &Call<'_>, first_options: Option<&str>) -> Words {
    let program = words!["mount"].option("-o", first_options);
    let program = if call.word("state") == "ephemeral" {
        program
            .all(["-t", call.word("fstype")])
            .option("-o", Some(options(call)).filter(|options| options != "defaults"))
            .word(call.word("src"))
    } else {
        program.option("-T", Some(call.word("fstab")).filter(|table| *table != "/etc/fstab"))
    };
    program.word(call.word("path"))
}

/// Some file systems cannot be remounted, and are unmounted and mounted instead.
async fn remount(call: &Call<'_>) -> Result<()> {
    let options = options(call);
    if call.word("state") == "remounted" && options != "defaults" {
        // Mounting again would take the options from fstab, and lose these.
        let program = mount_command(call, Some(&format!("remount,{options}")));
        return run(call, &program, "remounting").await;
    }
    if !call.try_change(&mount_command(call, Some("remount"))).await?.is_ok() {
        run(call, &words!["umount", call.word("path")], "remounting").await?;
        run(call, &mount_command(call, None), "remounting").await?;
    }
    Ok(())
}

async fn unmount(call: &Call<'_>) -> Result<()> {
    run(call, &words!["umount", call.word("path")], "unmounting").await
}

async fn remove_mount_point(call: &Call<'_>) -> Result<()> {
    let path = call.word("path");
    if call.look(path, Also::Nothing).await?.entry.is_some() {
        run(call, &words!["rmdir", path], "rmdir").await?;
    }
    Ok(())
}

/// The error leaves out the command line, whose options may hold a password.
async fn run(call: &Call<'_>, program: &Words, action: &str) -> Result<()> {
    let ran = call.try_change(program).await?;
    ensure!(ran.is_ok(), "Error {action} {}: {}", call.word("path"), ran.said().trim());
    Ok(())
}
