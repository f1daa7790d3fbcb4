//! The format of `fstab` and of the kernel's table of mounts.

use crate::files::with_line_end;

/// The source, mount point, type, options, dump and pass, each escaped.
pub(super) type Columns = [String; 6];

pub(super) fn escape(text: &str) -> String {
    text.replace('\\', r"\134")
        .replace(' ', r"\040")
        .replace('&', r"\046")
        .replace('\t', r"\011")
        .replace('\n', r"\012")
}

pub(crate) fn unescape(field: &str) -> String {
    let mut pieces = field.split('\\');
    let mut text = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let escape = piece.split_at_checked(3);
        match escape.and_then(|(code, rest)| Some((u8::from_str_radix(code, 8).ok()?, rest))) {
            Some((byte, rest)) => {
                text.push(byte.into());
                text += rest;
            }
            None => text.extend(["\\", piece]),
        }
    }
    text
}

/// The columns of `line`, if it is an entry for the same mount. `#` starts a comment only at the
/// start of a line.
fn entry_for<'a>(line: &'a str, wanted: &Columns) -> Option<Vec<&'a str>> {
    let [wanted_source, wanted_point, ..] = wanted;
    let columns: Vec<_> = line.split_whitespace().collect();
    let [source, point, kind, _, ..] = columns[..] else { return None };
    // Swap areas all have `none` for a mount point, so their sources tell them apart.
    let is_other_swap =
        point == "none" && kind == "swap" && !wanted_source.is_empty() && source != wanted_source;
    let is_same =
        !source.starts_with('#') && columns.len() <= 6 && point == wanted_point && !is_other_swap;
    is_same.then_some(columns)
}

pub(super) fn has_other_source(table: &str, wanted: &Columns) -> bool {
    let [source, ..] = wanted;
    let mut entries = table.lines().filter_map(|line| entry_for(line, wanted));
    entries.any(|columns| columns.first() != Some(&source.as_str()))
}

pub(super) fn with_entry(table: &str, wanted: &Columns) -> String {
    let new_line = wanted.join(" ") + "\n";
    let mut new = String::new();
    let mut is_listed = false;
    for line in table.split_inclusive('\n') {
        let entry = entry_for(line, wanted);
        is_listed |= entry.is_some();
        new += if entry.is_some_and(|columns| columns != wanted) { &new_line } else { line };
    }
    if !is_listed {
        return with_line_end(&new) + &new_line;
    }
    if new == table { new } else { with_line_end(&new) }
}

/// As in Ansible, only an entry that has all six columns is removed.
pub(super) fn without_entry(table: &str, wanted: &Columns) -> String {
    let stays = |line: &&str| entry_for(line, wanted).is_none_or(|columns| columns.len() < 6);
    table.split_inclusive('\n').filter(stays).collect()
}

#[cfg(fuzzing)]
pub(super) fn fuzz(line: &str) {
    let wanted = ["a", "none", "swap", "sw", "0", "0"].map(String::from);
    without_entry(&with_entry(&unescape(line), &wanted), &wanted);
}
