//! The report of `muster play --audit`.

use std::path::Path;

use muster_plays::{Finding, Verdict};
use serde_json::json;

const FORMAT: u32 = 1;

/// What needs attention comes last, where a terminal shows it.
const HEADINGS: [(Verdict, &str, &str); 4] = [
    (Verdict::Native, "Native", "native"),
    (Verdict::Bridged, "Bridged", "bridged"),
    (Verdict::Unknown, "Known only at run time", "unknown"),
    (Verdict::CannotRun, "Cannot run", "cannot_run"),
];

pub fn text(findings: &[Finding], is_verbose: bool) -> String {
    let mut text = String::new();
    let mut totals = Vec::new();
    for (verdict, heading, _) in HEADINGS {
        let own: Vec<_> = findings.iter().filter(|finding| finding.verdict == verdict).collect();
        if own.is_empty() && verdict == Verdict::Unknown {
            continue;
        }
        totals.push(format!("{}: {}", heading.to_lowercase(), own.len()));
        text.extend((!own.is_empty()).then(|| format!("{heading}\n")));
        let width = own
            .iter()
            .map(|finding| finding.kind.len() + 1 + finding.name.len())
            .max()
            .unwrap_or(0)
            .min(48);
        for uses in own.chunk_by(|one, next| {
            (one.kind, &one.name, &one.note) == (next.kind, &next.name, &next.note)
        }) {
            let Some(first) = uses.first() else { continue };
            let is_brief = verdict == Verdict::Native
                && first.kind != "module"
                && !is_verbose
                && uses.len() > 1;
            let more =
                if is_brief { format!(" and {} more", uses.len() - 1) } else { String::new() };
            for finding in uses.iter().take(if is_brief { 1 } else { usize::MAX }) {
                let what = format!("{} {}", finding.kind, finding.name);
                text +=
                    &format!("  {what:width$}  {}:{}{more}\n", nearby(&finding.file), finding.line);
            }
            text.extend(first.note.lines().map(|line| format!("    {}\n", nearby(line))));
        }
        text.extend((!own.is_empty()).then_some("\n"));
    }
    format!("{text}{}\n", totals.join(", "))
}

pub fn json(findings: &[Finding]) -> String {
    let entry = |finding: &Finding| {
        let verdict =
            HEADINGS.iter().find(|(own, ..)| *own == finding.verdict).map(|(.., name)| name);
        json!({ "verdict": verdict, "kind": finding.kind, "name": finding.name, "file": finding.file, "line": finding.line, "note": finding.note })
    };
    format!(
        "{}\n",
        json!({ "version": FORMAT, "findings": findings.iter().map(entry).collect::<Vec<_>>() })
    )
}

/// With the paths in it starting from the current folder.
fn nearby(text: &str) -> String {
    let here = std::env::current_dir().ok().filter(|here| here != Path::new("/"));
    here.map_or_else(|| text.into(), |here| text.replace(&format!("{}/", here.display()), ""))
}
