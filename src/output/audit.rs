//! The report of `muster play --audit`.

use std::collections::BTreeSet;
use std::path::Path;

use indexmap::IndexMap;
use muster_plays::{Finding, Missing, Verdict};
use serde_json::json;

const FORMAT_VERSION: u32 = 1;

/// Each verdict with its heading and its name in JSON.
const HEADINGS: [(Verdict, &str, &str); 6] = [
    (Verdict::Native, "Native", "native"),
    (Verdict::Bridged, "Bridged", "bridged"),
    (Verdict::Unknown, "Known only at run time", "unknown"),
    (Verdict::Changes, "Changes in the newer release", "changes"),
    (Verdict::Mistake, "Invalid under Ansible too", "invalid"),
    (Verdict::CannotRun, "Cannot run", "cannot_run"),
];
/// The widest that the column of names gets.
const MAX_LABEL_WIDTH: usize = 48;

/// The verdict on the whole, as a word for JSON and as a sentence.
fn overall(findings: &[Finding]) -> (&'static str, String) {
    let blocked = with_verdict(findings, Verdict::CannotRun);
    let certain = blocked.iter().filter(|finding| finding.is_certain).count();
    let places = |count: usize| format!("{count} place{}", if count == 1 { "" } else { "s" });
    let possible = blocked.len() - certain;
    if certain > 0 {
        let more =
            if possible > 0 { format!(", and {possible} more might") } else { String::new() };
        (
            "stops",
            format!("This cannot run: {} will stop it on this inventory{more}.", places(certain)),
        )
    } else if possible > 0 {
        (
            "might_stop",
            format!("This may run: {} would stop it, if a host gets there.", places(possible)),
        )
    } else if with_verdict(findings, Verdict::Bridged).is_empty() {
        ("runs_natively", "This can run, and needs no Python.".into())
    } else {
        ("runs", "This can run, with some parts bridged.".into())
    }
}

fn install_commands(findings: &[Finding]) -> Vec<String> {
    let missing: BTreeSet<_> = findings.iter().flat_map(|finding| &finding.missing).collect();
    let mut commands = Vec::new();
    let mut collections = Vec::new();
    for one in missing {
        match one {
            Missing::AnsibleCore => commands.push("pip install ansible-core".into()),
            Missing::Collection(name) => {
                collections.push(shlex::try_quote(name).unwrap_or_default())
            }
        }
    }
    if !collections.is_empty() {
        commands.push(format!("muster galaxy collection install {}", collections.join(" ")));
    }
    commands
}

fn with_verdict(findings: &[Finding], verdict: Verdict) -> Vec<&Finding> {
    findings.iter().filter(|finding| finding.verdict == verdict).collect()
}

pub fn text(findings: &[Finding], is_verbose: bool, compares_releases: bool) -> String {
    let mut text = overall(findings).1 + "\n";
    let commands = install_commands(findings);
    if !commands.is_empty() {
        text += "To install what is missing:\n";
        text.extend(commands.iter().map(|command| format!("  {command}\n")));
    }
    let (certain, possible): (Vec<_>, Vec<_>) =
        with_verdict(findings, Verdict::CannotRun).into_iter().partition(|found| found.is_certain);
    text += &by_cause("Cannot run, and will stop this inventory", &certain);
    text += &by_cause("Cannot run, and might stop it", &possible);
    for (verdict, heading, _) in HEADINGS.iter().rev().skip(1) {
        let section = with_verdict(findings, *verdict);
        if !section.is_empty() {
            text += &format!("\n{heading}\n{}", by_name(&section, is_verbose));
        }
    }
    let totals = HEADINGS.iter().filter_map(|(verdict, heading, _)| {
        let count = with_verdict(findings, *verdict).len();
        let is_optional = matches!(verdict, Verdict::Unknown | Verdict::Mistake)
            || *verdict == Verdict::Changes && !compares_releases;
        (count > 0 || !is_optional)
            .then(|| format!("{}: {count}", heading[..1].to_lowercase() + &heading[1..]))
    });
    format!("{text}\n{}\n", Vec::from_iter(totals).join(", "))
}

fn cause_of(finding: &Finding) -> String {
    match finding.missing.last() {
        Some(Missing::Collection(name)) => format!("the collection {name} is not installed"),
        Some(Missing::AnsibleCore) => "ansible-core is not installed".into(),
        None => with_relative_paths(&finding.note),
    }
}

fn by_cause(heading: &str, findings: &[&Finding]) -> String {
    let mut causes = IndexMap::<_, Vec<_>>::new();
    for finding in findings {
        causes.entry(cause_of(finding)).or_default().push(*finding);
    }
    causes.sort_by_cached_key(|_, found| std::cmp::Reverse(found.len()));
    let mut text = if findings.is_empty() { String::new() } else { format!("\n{heading}\n") };
    let width = label_width(findings);
    for (cause, found) in causes {
        text.extend(cause.lines().map(|line| format!("  {line}\n")));
        text.extend(found.iter().map(|finding| format!("    {}\n", row(finding, width))));
    }
    text
}

/// Without `is_verbose`, a filter, test or lookup that runs gets one row for all its uses.
fn by_name(findings: &[&Finding], is_verbose: bool) -> String {
    let width = label_width(findings);
    let mut text = String::new();
    for uses in findings.chunk_by(|previous, next| {
        (previous.kind, &previous.name, &previous.note) == (next.kind, &next.name, &next.note)
    }) {
        let Some(first) = uses.first() else { continue };
        let runs = matches!(first.verdict, Verdict::Native | Verdict::Bridged);
        let is_in_templates = ["filter", "test", "lookup"].contains(&first.kind);
        if runs && is_in_templates && !is_verbose && uses.len() > 1 {
            text += &format!("  {} and {} more\n", row(first, width), uses.len() - 1);
        } else {
            text.extend(uses.iter().map(|finding| format!("  {}\n", row(finding, width))));
        }
        text.extend(first.note.lines().map(|line| format!("    {}\n", with_relative_paths(line))));
    }
    text
}

fn label_width(findings: &[&Finding]) -> usize {
    let widths = findings.iter().map(|finding| finding.kind.len() + 1 + finding.name.len());
    widths.max().unwrap_or(0).min(MAX_LABEL_WIDTH)
}

fn row(finding: &Finding, width: usize) -> String {
    let label = format!("{} {}", finding.kind, finding.name);
    format!("{label:width$}  {}:{}", with_relative_paths(&finding.file), finding.line)
}

pub fn json(findings: &[Finding]) -> String {
    let entry = |finding: &Finding| {
        let verdict = HEADINGS
            .iter()
            .find(|(verdict, ..)| *verdict == finding.verdict)
            .map(|(.., name)| name);
        let mut entry = json!({
            "verdict": verdict,
            "kind": finding.kind,
            "name": finding.name,
            "file": finding.file,
            "line": finding.line,
            "note": finding.note,
        });
        if finding.verdict == Verdict::CannotRun {
            entry["certain"] = finding.is_certain.into();
        }
        entry
    };
    let report = json!({
        "version": FORMAT_VERSION,
        "verdict": overall(findings).0,
        "install": install_commands(findings),
        "findings": findings.iter().map(entry).collect::<Vec<_>>(),
    });
    format!("{report}\n")
}

/// Makes the paths in `text` relative to the current folder.
fn with_relative_paths(text: &str) -> String {
    let current_folder =
        std::env::current_dir().ok().filter(|current_folder| current_folder != Path::new("/"));
    current_folder.map_or_else(
        || text.into(),
        |current_folder| text.replace(&format!("{}/", current_folder.display()), ""),
    )
}
