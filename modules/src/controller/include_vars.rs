//! `include_vars`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use muster_inventory::regex::{self, Flags};
use muster_inventory::{Layer, Lesson, Map, Value, map, sorted_names};

use crate::catalogue::{Spec, module};
use crate::{Call, Effect, Reply};

pub const INCLUDE_VARS: Spec = module(
    "include_vars",
    "file|_raw_params dir name depth:int=0 files_matching ignore_files:list extensions:list=yaml,yml,json \
     ignore_unknown_extensions:bool hash_behaviour:replace,merge",
    |call| Box::pin(async { include_vars(call) }),
)
.on_controller();

fn include_vars(call: &Call<'_>) -> Result<Reply> {
    call.at_least_one_of(&["file", "dir"])?;
    call.at_most_one_of(&["file", "dir"])?;
    let mut files = Vec::new();
    match call.text("dir") {
        Some(folder) => collect(call, &call.vars().find_file("vars", folder)?, 1, &mut files)?,
        None => {
            files.push(call.vars().find_file("vars", call.word("file").trim_end_matches('\n'))?)
        }
    }
    let loader = call.vars().variables().inventory().loader();
    let mut layers = Vec::new();
    for file in &files {
        let (node, source) = loader.read_yaml(file)?;
        layers.push(Layer::of(&node, &source)?);
    }
    let mut all: Map = layers.iter().flat_map(Layer::to_map).collect();
    if let Some(name) = call.filled("name") {
        all = map! { name => all };
    }
    if call.word("hash_behaviour") == "merge" {
        for (name, value) in all.iter_mut().filter(|(_, value)| value.as_map().is_some()) {
            // The name may be a host's text, so nothing else may become an expression.
            if !name.as_str().is_some_and(muster_inventory::is_identifier) {
                continue;
            }
            let mut merged = call.vars().expression(&format!("{name} | default(none)"))?;
            merged.merge(value);
            *value = merged;
        }
    }
    if call.has("name") || call.has("hash_behaviour") {
        layers = vec![Layer::given(all.clone())];
    }
    // What came from an encrypted file is not to be shown.
    let is_secret = files.iter().any(|file| {
        muster_inventory::read_bytes(file)
            .is_ok_and(|bytes| muster_inventory::vault_text(&bytes).is_some())
    });
    let names: Value = files.iter().map(|file| file.display().to_string()).collect();
    let mut reply =
        Reply::new(false).with("ansible_facts", all).with("ansible_included_var_files", names);
    reply.is_secret = is_secret;
    reply.effects.extend(layers.into_iter().map(|layer| Effect::Learn(Lesson::Included(layer))));
    Ok(reply)
}

/// A folder's own files come before those of the folders in it.
fn collect(call: &Call<'_>, folder: &Path, depth: i64, files: &mut Vec<PathBuf>) -> Result<()> {
    ensure!(depth < 100, "{} is nested too deep", folder.display());
    let ignored = call
        .list("ignore_files")
        .into_iter()
        .map(|pattern| regex::compile(&format!("{pattern}$"), Flags::default()));
    let (ignored, wanted) = (
        ignored.collect::<Result<Vec<_>>>().context("ignore_files")?,
        call.regex("files_matching")?,
    );
    let (folders, names): (Vec<_>, Vec<_>) =
        sorted_names(folder)?.into_iter().partition(|name| folder.join(name).is_dir());
    for name in names {
        let matches = |pattern: &regex::Regex| pattern.is_match(&name).unwrap_or(false);
        if ignored.iter().any(matches) || !wanted.as_ref().is_none_or(matches) {
            continue;
        }
        let extensions = call.list("extensions");
        match name
            .rsplit_once('.')
            .is_some_and(|(_, extension)| extensions.iter().any(|own| own == extension))
        {
            true => files.push(folder.join(name)),
            false if call.flag("ignore_unknown_extensions") => {}
            false => bail!(
                "{} does not have a valid extension: {}",
                folder.join(name).display(),
                extensions.join(", ")
            ),
        }
    }
    let goes_deeper = call.number("depth").is_none_or(|most| most <= 0 || depth < most);
    folders
        .iter()
        .filter(|_| goes_deeper)
        .try_for_each(|name| collect(call, &folder.join(name), depth + 1, files))
}
