//! `mount`.

use anyhow::{Context, Result, ensure};
use muster_inventory::map;

use crate::catalogue::{Spec, module};
use crate::files::{Also, Text, Writing, ended};
use crate::foresight::foresee;
use crate::program::words;
use crate::{Call, Reply};

pub const MOUNT: Spec = module(
    "mount",
    "path|name:path! state:absent,absent_from_fstab,mounted,present,unmounted,remounted,ephemeral! src:path fstype opts \
     opts_no_log:bool dump=0 passno=0 fstab:path=/etc/fstab boot:bool=yes backup:bool",
    |call| Box::pin(mount(call)),
)
.of("ansible.posix");

fn escaped(text: &str) -> String {
    text.replace('\\', r"\134")
        .replace(' ', r"\040")
        .replace('&', r"\046")
        .replace('\t', r"\011")
        .replace('\n', r"\012")
}

async fn mount(call: &Call<'_>) -> Result<Reply> {
    let (path, state) = (call.word("path"), call.word("state"));
    if ["mounted", "present", "ephemeral"].contains(&state) {
        call.operand("src").and(call.required("fstype"))?;
    }
    call.filled("opts")
        .filter(|_| call.flag("opts_no_log"))
        .inspect(|options| call.setting.run.keep_secret(options));
    let mut options = call.filled("opts").unwrap_or("defaults").to_owned();
    if !call.flag("boot") && !options.split(',').any(|option| option == "noauto") {
        options += ",noauto";
    }
    let mut reply = Reply::new(false).with_all(map! { "name" => path, "opts" => &options, "dump" => call.word("dump"), "passno" => call.word("passno") });
    reply.values.extend(
        ["src", "fstype", "fstab"]
            .into_iter()
            .filter_map(|name| Some((name.into(), call.value(name)?.clone()))),
    );
    let _turn = call.take_turn("mount").await?;
    foresee!(call, call.read_ahead(call.word("fstab")), mounted_source(call));
    let table = call.open(call.word("fstab")).await?;
    let source = mounted_source(call).await?;
    let columns = [
        call.word("src"),
        path,
        call.word("fstype"),
        &options,
        call.word("dump"),
        call.word("passno"),
    ]
    .map(escaped);
    if !["unmounted", "remounted", "ephemeral"].contains(&state) {
        let new = edited(&table, &columns, !state.starts_with("absent"));
        if new != table.or_empty() {
            let saved = table
                .save(call, &new, &Writing { backup: call.flag("backup"), ..Writing::default() })
                .await?;
            reply.set(
                "backup_file",
                saved.values.get("backup_file").map_or_else(String::new, ToString::to_string),
            );
            reply.absorb(saved);
        }
    }
    let is_edited = reply.is("changed");
    let from_table = words!["mount"]
        .option("-T", Some(call.word("fstab")).filter(|table| *table != "/etc/fstab"));
    let remount = words![
        "mount",
        "-o",
        call.filled("opts").map_or("remount".into(), |_| format!("remount,{options}")),
        path
    ];
    let program = match (state, &source) {
        ("unmounted" | "absent", Some(_)) => words!["umount", path],
        ("mounted" | "remounted", None) => from_table.word(path),
        ("ephemeral", None) => {
            words!["mount", "-t", call.word("fstype"), "-o", &options, call.word("src"), path]
        }
        ("ephemeral", Some(source)) => {
            let is_same = source == call.word("src") || options.contains("bind");
            ensure!(
                is_same,
                "Ephemeral mount point is already mounted with a different source than the specified one."
            );
            remount
        }
        ("remounted", _) => remount,
        ("mounted", _) if is_edited => remount,
        _ => return Ok(reply),
    };
    let is_new = source.is_none() && call.look(path, Also::Nothing).await?.own().is_none();
    if is_new {
        call.change(&words!["mkdir", "-p", path]).await?;
    }
    if let Err(error) = call.change(&program).await {
        // A line that cannot be mounted would stop the next boot.
        if is_edited && state == "mounted" {
            let (fstab, old) = (table.look.path.clone(), table.or_empty().to_owned());
            drop(table);
            call.open(&fstab).await?.save(call, &old, &Writing::default()).await?;
        }
        call.try_change(&words![if is_new { "rmdir" } else { "true" }, path]).await?;
        return Err(error).with_context(|| format!("Error mounting {path}"));
    }
    if state == "absent" {
        call.try_change(&words!["rmdir", path]).await?;
    }
    Ok(reply.with("changed", true))
}

async fn mounted_source(call: &Call<'_>) -> Result<Option<String>> {
    let found = call
        .probe(
            call.script(r#"field real; readlink -f "$1"; field mounts; cat /proc/self/mounts"#)
                .args([call.word("path")]),
        )
        .await?;
    let (real, mounts) = (escaped(&found.text("real")).replace(r"\046", "&"), found.text("mounts"));
    let mut rows = mounts.lines().rev().map(|line| line.split(' '));
    Ok(rows
        .find_map(|mut row| row.next().filter(|_| row.next() == Some(&real)))
        .map(|source| source.replace(r"\040", " ")))
}

fn edited(table: &Text, wanted: &[String; 6], stays: bool) -> String {
    let [source, path, ..] = wanted;
    let (mut new, mut is_there) = (String::new(), false);
    for line in table.lines() {
        let columns: Vec<_> =
            line.split('#').next().unwrap_or_default().split_whitespace().collect();
        // Swap areas all have `none` for a path.
        let by_source = !source.is_empty() && ["none", "swap"].contains(&path.as_str());
        if columns.len() < 4
            || columns.get(1) != Some(&path.as_str())
            || by_source && columns.first() != Some(&source.as_str())
        {
            new += &line;
        } else if stays {
            new += &if columns == wanted { line.clone() } else { wanted.join(" ") + "\n" };
            is_there = true;
        }
    }
    if stays && !is_there { ended(&new) + &wanted.join(" ") + "\n" } else { new }
}
