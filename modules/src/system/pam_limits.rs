//! `pam_limits`.

use anyhow::{Context, Result, ensure};

use crate::arguments::{TextField, arguments, choices, require_single_line};
use crate::catalogue::{Spec, module};
use crate::files::{FileWriter, with_line_end};
use crate::{Call, Reply};

pub const PAM_LIMITS: Spec =
    module!("pam_limits", LimitArgs, pam_limits).in_collection("community.general");

arguments! {
    struct LimitArgs {
        domain: String,
        limit_type: LimitType,
        limit_item: Item,
        value: String,
        use_max: bool,
        use_min: bool,
        backup: bool,
        dest: String = "/etc/security/limits.conf",
        comment: Option<String>,
    }
}

choices! {
    enum LimitType {
        Soft = "soft",
        Hard = "hard",
        Both = "-",
    }
}

choices! {
    enum Item {
        Core = "core",
        Data = "data",
        FileSize = "fsize",
        LockedMemory = "memlock",
        OpenFiles = "nofile",
        ResidentSet = "rss",
        Stack = "stack",
        Cpu = "cpu",
        Processes = "nproc",
        AddressSpace = "as",
        Logins = "maxlogins",
        SystemLogins = "maxsyslogins",
        Priority = "priority",
        Locks = "locks",
        PendingSignals = "sigpending",
        MessageQueue = "msgqueue",
        Nice = "nice",
        RealTimePriority = "rtprio",
        Chroot = "chroot",
    }
}

/// A value as a number to compare, if it is valid for `item`.
fn magnitude(item: Item, value: &str) -> Option<i128> {
    match (item, value) {
        (Item::Nice | Item::Priority, _) => value.parse().ok().filter(|it| (-20..20).contains(it)),
        (_, "unlimited" | "infinity" | "-1") => Some(i128::MAX),
        _ => value.parse().ok().filter(|number| *number >= 0),
    }
}

async fn pam_limits(call: &Call<'_>, args: &LimitArgs) -> Result<Reply> {
    require_single_line!(args.domain, args.comment)?;
    ensure!(!(args.use_max && args.use_min), "Cannot use use_min and use_max at the same time.");
    let wanted =
        magnitude(args.limit_item, &args.value).with_context(|| match args.limit_item {
            Item::Nice | Item::Priority => format!("{} is not a number from -20 to 19", args.value),
            _ => format!("{} is not unlimited, infinity, -1 or a number from 0 up", args.value),
        })?;
    let file = call.open(&args.dest).await?;
    ensure!(file.info.missing_folders().is_empty(), "the folder of {} is missing", args.dest);
    let key = [args.domain.as_str(), args.limit_type.as_str(), args.limit_item.as_str()];
    let line_with = |old_comment: &str| {
        let comment = args.comment.non_empty().unwrap_or(old_comment.trim_end());
        let comment = if comment.is_empty() { String::new() } else { format!("\t#{comment}") };
        format!("{}\t{}{comment}\n", key.join("\t"), args.value)
    };
    let mut lines = file.lines();
    let mut limit = None;
    for line in &mut lines {
        let (rule, comment) = line.split_once('#').unwrap_or((line, ""));
        let words = Vec::from_iter(rule.split_whitespace());
        let Some((current, _)) = words.split_last().filter(|(_, start)| **start == key) else {
            continue;
        };
        let is_enough = magnitude(args.limit_item, current).is_some_and(|current| {
            args.use_max && current >= wanted || args.use_min && current <= wanted
        });
        if *current != args.value && !is_enough {
            *line = line_with(comment);
        }
        limit = Some(line.clone());
    }
    let mut text = lines.concat();
    if limit.is_none() {
        text = with_line_end(&text) + limit.insert(line_with(""));
    }
    let writer = FileWriter::with_backup(args.backup);
    let saved = file.save(call, &text, &writer).await?;
    let mut reply = Reply::new(false).with("msg", limit);
    reply
        .values
        .extend(saved.values.get("backup_file").map(|it| ("backup_file".into(), it.clone())));
    reply.merge_changes(saved);
    Ok(reply)
}
