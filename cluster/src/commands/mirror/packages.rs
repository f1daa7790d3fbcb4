//! Copying the packages that workers lack. A worker's own package manager chooses and verifies them.

use std::collections::HashSet;
use std::fs::File;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use indexmap::IndexMap;
use muster_events::MirrorItem;
use muster_tasks::modules::{PackageFiles, Packages};
use muster_tasks::transfer::{Checksum, Progress, fetch};
use muster_tasks::{Command, Module, Permit, Script};

use super::folder::{Folder, is_plain_path};
use super::needs::Needs;
use super::variables::Variables;

/// The folder in which a worker downloads them. Each run has its own, and deletes it afterwards.
fn folder_on_host() -> String {
    format!("/var/cache/muster-mirror-{}", std::process::id())
}

pub async fn copy_packages(
    needs: &[Needs],
    folder: Option<&Folder>,
    variables: &mut Variables,
) -> Result<Vec<MirrorItem>> {
    let mut items = IndexMap::new();
    let mut seen = HashSet::new();
    for need in needs {
        let host = &need.worker.host;
        let wanted = Packages { needed: need.packages.clone(), env: Vec::new(), lenient: false };
        let missing = wanted.missing(&host.target.read(wanted.probe()).await?);
        let kind = PackageFiles::kind_of_machine(&need.worker.facts);
        if missing.is_empty() || !seen.insert((kind.clone(), missing.clone())) {
            continue;
        }
        // In check mode the host cannot download them, so only their names are known.
        let Some(permit) = host.run.gate().pass() else {
            items.extend(missing.iter().map(|name| (format!("{kind}/{name}"), None)));
            continue;
        };
        let copied = copy_from_host(need, permit, &missing, &kind, folder).await;
        host.target.write(permit, Script::new(r#"rm -rf "$1""#).args([folder_on_host()])).await?;
        let context = || {
            format!(
                "it lacks {}, and must reach its package repositories to copy them",
                missing.join(", ")
            )
        };
        // The rest of the copy is still worth having, and the exit code shows the failure.
        let copied =
            host.read_only_task("copy its packages", async { copied.with_context(context) }).await;
        for (name, checksum) in copied.unwrap_or_default() {
            variables.add_package(&kind, &format!("packages/{name}"), &checksum);
            items.insert(name, Some(checksum.to_string()));
        }
    }
    Ok(items
        .into_iter()
        .map(|(name, checksum)| MirrorItem { kind: "package".into(), name, checksum })
        .collect())
}

/// Returns each file's path below `packages`, with its checksum.
async fn copy_from_host(
    need: &Needs,
    permit: Permit,
    packages: &[&str],
    kind: &str,
    folder: Option<&Folder>,
) -> Result<Vec<(String, Checksum)>> {
    let host = &need.worker.host;
    let script = Script::new(include_str!("packages.sh")).env(&need.download_settings.env);
    let script = script.var("FOLDER", folder_on_host()).args(packages);
    let found = host
        .target
        .write(permit, Command::from(script).deadline(Duration::from_secs(1200)))
        .await?;
    for line in found.text("unavailable").lines() {
        host.warn(format!("the copy does without the package {line}"));
    }
    let mut files = Vec::new();
    for line in found.text("files").lines() {
        let (hex, path) = line.split_once("  ").context("the list of packages is garbled")?;
        let checksum: Checksum = hex.parse()?;
        // apt escapes the colon of a version's epoch, which a URL would read differently.
        let name = format!(
            "{kind}/{}",
            path.rsplit('/').next().unwrap_or(path).replace("%3a", "-").replace('^', "-")
        );
        ensure!(is_plain_path(&name), "'{name}' cannot be the name of a file in the copy");
        if let Some(folder) = folder {
            let fetch = async |into: PathBuf, progress: Progress<'_>| {
                fetch(&host.target, path, &mut File::create(into)?, progress).await
            };
            folder.store(&format!("packages/{name}"), &checksum, fetch).await?;
        }
        files.push((name, checksum));
    }
    files.sort_by(|left, right| left.0.cmp(&right.0));
    Ok(files)
}
