//! `muster_package_files`: packages from a copy that `muster mirror` made.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use muster_tasks::modules::{PackageFiles, Packages};
use muster_tasks::transfer::Checksum;
use serde::Deserialize;

use super::blueprint::{Blueprint, JoinStage, Step};
use super::context::LayoutContext;
use super::system::package_env;
use crate::settings::Read;

const VARIABLE: &str = "muster_package_files";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ListedFile {
    url: String,
    checksum: String,
}

/// Installs the files for this kind of machine before any step would ask a repository.
pub(super) fn add_step(blueprint: &mut Blueprint, context: LayoutContext<'_>) -> Result<()> {
    let is_first_of_packages = |step: &Step| step.task == "install packages";
    let Some(position) = blueprint.steps.iter().position(is_first_of_packages) else {
        return Ok(());
    };
    let mut by_kind: BTreeMap<String, Vec<ListedFile>> = context.vars.or_default(VARIABLE)?;
    let Some(listed) = by_kind.remove(&PackageFiles::kind_of_machine(&context.worker.facts)) else {
        return Ok(());
    };
    let parse = |ListedFile { url, checksum }| {
        let checksum: Checksum = checksum.parse()?;
        ensure!(checksum.algorithm == "sha256", "a package's checksum must be a SHA-256");
        ensure!(
            url.starts_with("http://") || url.starts_with("https://"),
            "'{url}' is not an http or https URL"
        );
        Ok((url, checksum))
    };
    let files = listed
        .into_iter()
        .map(parse)
        .collect::<Result<_>>()
        .with_context(|| context.vars.name_with_origin(VARIABLE))?;
    let wanted =
        Packages { needed: blueprint.packages.clone(), env: package_env(context)?, lenient: false };
    let mut step = Step::new(JoinStage::Start, "install package files");
    step.add(PackageFiles { wanted, files });
    blueprint.steps.insert(position, step);
    Ok(())
}
