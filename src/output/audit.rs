//! The report of `muster play --audit`.

use std::path::Path;

use muster_plays::{Finding, Verdict};
use serde_json::json;

const FORMAT_VERSION: u32 = 1;

/// Each verdict with its heading and its name in JSON. Those that need attention come last, where
/// they stay visible on a terminal.
const HEADINGS: [(Verdict, &str, &str); 5] = [
    (Verdict::Native, "Native", "native"),
    (Verdict::Bridged, "Bridged", "bridged"),
    (Verdict::Unknown, "Known only at run time", "unknown"),
    (Verdict::Changes, "Changes in the newer release", "changes"),
    (Verdict::CannotRun, "Cannot run", "cannot_run"),
];

pub fn text(findings: &[Finding], is_verbose: bool, compares_releases: bool) -> String {
    let mut text = String::new();
    let mut totals = Vec::new();
    for (verdict, heading, _) in HEADINGS {
        let section: Vec<_> =
            findings.iter().filter(|finding| finding.verdict == verdict).collect();
        let is_optional =
            verdict == Verdict::Unknown || verdict == Verdict::Changes && !compares_releases;
        if section.is_empty() && is_optional {
            continue;
        }
        totals.push(format!("{}: {}", heading.to_lowercase(), section.len()));
        if !section.is_empty() {
            text += &format!("{heading}\n");
        }
        let width = section
            .iter()
            .map(|finding| finding.kind.len() + 1 + finding.name.len())
            .max()
            .unwrap_or(0)
            .min(48);
        for uses in section.chunk_by(|previous, next| {
            (previous.kind, &previous.name, &previous.note) == (next.kind, &next.name, &next.note)
        }) {
            let Some(first) = uses.first() else { continue };
            let is_collapsed = verdict == Verdict::Native
                && first.kind != "module"
                && !is_verbose
                && uses.len() > 1;
            let more =
                if is_collapsed { format!(" and {} more", uses.len() - 1) } else { String::new() };
            for finding in uses.iter().take(if is_collapsed { 1 } else { usize::MAX }) {
                let label = format!("{} {}", finding.kind, finding.name);
                text += &format!(
                    "  {label:width$}  {}:{}{more}\n",
                    with_relative_paths(&finding.file),
                    finding.line
                );
            }
            text.extend(
                first.note.lines().map(|line| format!("    {}\n", with_relative_paths(line))),
            );
        }
        if !section.is_empty() {
            text.push('\n');
        }
    }
    format!("{text}{}\n", totals.join(", "))
}

pub fn json(findings: &[Finding]) -> String {
    let entry = |finding: &Finding| {
        let verdict = HEADINGS
            .iter()
            .find(|(verdict, ..)| *verdict == finding.verdict)
            .map(|(.., name)| name);
        json!({
            "verdict": verdict,
            "kind": finding.kind,
            "name": finding.name,
            "file": finding.file,
            "line": finding.line,
            "note": finding.note,
        })
    };
    format!(
        "{}\n",
        json!({
            "version": FORMAT_VERSION,
            "findings": findings.iter().map(entry).collect::<Vec<_>>(),
        })
    )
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
