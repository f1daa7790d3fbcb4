//! The manual's page on Ansible's settings.

use super::{Entry, Status, entries};

const INTRODUCTION: &str = "\
# Ansible's settings, keywords and variables

Every setting, keyword, and connection or become option of ansible-core 2.18 to 2.22 is in one of these states.
So is each option of the [callbacks that muster has](output.md#callbacks).
A name with a dot is a section and a key of `ansible.cfg`, one in capitals is of the environment,
one with a colon is a keyword, and the rest are variables.

| state | meaning |
|---|---|
| obeyed | it means what it means in Ansible |
| no effect | the hosts end up the same with it or without it |
| refused | muster stops and names it, unless it has one of the values shown |

This page is made from `inventory/src/support/table.tsv`.
";

pub fn page() -> String {
    let sections = entries().chunk_by(|left, right| left.heading == right.heading);
    sections.fold(INTRODUCTION.into(), |page, section| page + &table(section))
}

/// Formats one section of the page. Entries with no effect and no note are many, so they follow the
/// table as one list.
fn table(section: &[Entry]) -> String {
    let title = section.first().map_or("", |entry| entry.heading);
    let (no_effect, others): (Vec<_>, Vec<_>) =
        section.iter().partition(|entry| entry.status == Status::NoEffect && entry.note.is_empty());
    let rows: String = others.into_iter().map(row).collect();
    let mut text = format!("\n## {title}\n\n| written as | state | note |\n|---|---|---|\n{rows}");
    if !no_effect.is_empty() {
        let names: Vec<_> =
            no_effect.iter().map(|entry| format!("`{}`", first_spelling(entry))).collect();
        let lines: Vec<_> = names.chunks(3).map(|names| names.join(", ")).collect();
        text += &format!("\nNo effect, however they are written:\n{}.\n", lines.join(",\n"));
    }
    text
}

fn first_spelling(entry: &Entry) -> &str {
    entry.spellings.first().unwrap_or(&entry.name)
}

fn row(entry: &Entry) -> String {
    let mut state = String::from(match entry.status {
        Status::Obeyed => "obeyed",
        Status::NoEffect => "no effect",
        Status::Warned => "no effect, with a warning",
        Status::Refused | Status::RefusedOnUse => "refused",
        Status::RefusedInPlays => "refused for playbooks",
    });
    if !entry.accepted.is_empty() {
        state += &format!(" unless `{}`", entry.accepted.join("`, `"));
    }
    let spellings =
        if entry.spellings.is_empty() { entry.name.into() } else { entry.spellings.join("`, `") };
    format!("| `{spellings}` | {state} | {} |\n", entry.note)
}
