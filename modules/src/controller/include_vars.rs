//! `include_vars`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use muster_inventory::regex::{self, Flags};
use muster_inventory::{Layer, Map, Value, VarsUpdate, map, sorted_names};

use crate::arguments::{TextField, arguments, at_most_one_of, choices, named, texts_of};
use crate::catalogue::{Spec, module};
use crate::{Call, Effect, Reply};

pub const INCLUDE_VARS: Spec =
    module!("include_vars", IncludeVarsArgs, include_vars).on_controller();

arguments! {
    struct IncludeVarsArgs {
        #[aliases("_raw_params")]
        file: Option<String>,
        dir: Option<String>,
        name: Option<String>,
        depth: i64 = 0,
        files_matching: Option<String>,
        ignore_files: Vec<String>,
        extensions: Option<Value>,
        ignore_unknown_extensions: bool,
        hash_behaviour: Option<HashBehaviour>,
    }
}

choices! {
    enum HashBehaviour {
        Replace = "replace",
        Merge = "merge",
    }
}

async fn include_vars(call: &Call<'_>, args: &IncludeVarsArgs) -> Result<Reply> {
    at_most_one_of!(args.file, args.dir)?;
    let files = match find_files(call, args) {
        Ok(files) => files,
        Err(error) => {
            // Unlike other modules, Ansible's reports this in `message`.
            let message = format!("{error:#}");
            return Ok(Reply::failed(&message).with("message", message));
        }
    };
    let loader = call.vars().variables().inventory().loader();
    let mut layers = Vec::new();
    for file in &files {
        let (node, source) = loader.read_yaml(file)?;
        layers.push(Layer::of(&node, &source)?);
    }
    let mut all: Map = layers.iter().flat_map(Layer::to_map).collect();
    if let Some(name) = args.name.non_empty() {
        all = map! { name => all };
    }
    if args.hash_behaviour == Some(HashBehaviour::Merge) {
        for (name, value) in all.iter_mut().filter(|(_, value)| value.as_map().is_some()) {
            // The name may have come from a host, so only a plain identifier is put into an
            // expression.
            if !name.as_str().is_some_and(muster_inventory::is_identifier) {
                continue;
            }
            let mut merged = call.vars().expression(&format!("{name} | default(none)"))?;
            merged.merge(value);
            *value = merged;
        }
    }
    // One task's files replace each other's dictionaries, even where the setting says to merge.
    let hash_behaviour =
        loader.config().text("defaults", "hash_behaviour", &["ANSIBLE_HASH_BEHAVIOUR"]);
    if args.name.is_some()
        || args.hash_behaviour.is_some()
        || hash_behaviour.as_deref() == Some("merge")
    {
        layers = vec![Layer::unevaluated(all.clone())];
    }
    // Variables that came from an encrypted file must not be shown.
    let is_secret = files.iter().any(|file| {
        muster_inventory::read_bytes(file)
            .is_ok_and(|bytes| muster_inventory::vault_text(&bytes).is_some())
    });
    let names: Value = files.iter().map(|file| file.display().to_string()).collect();
    let mut reply =
        Reply::new(false).with("ansible_facts", all).with("ansible_included_var_files", names);
    reply.is_secret = is_secret;
    reply
        .effects
        .extend(layers.into_iter().map(|layer| Effect::SetVariables(VarsUpdate::Included(layer))));
    Ok(reply)
}

fn find_files(call: &Call<'_>, args: &IncludeVarsArgs) -> Result<Vec<PathBuf>> {
    if let Some(name) = args.dir.non_empty() {
        return files_under(args, &folder_named(call, name)?, &extensions(call, args)?);
    }
    let name = args.file.or_empty().trim_end_matches('\n');
    ensure!(!name.is_empty(), "Could not find file: neither file nor dir names one");
    Ok(vec![call.vars().find_file("vars", name)?])
}

fn extensions(call: &Call<'_>, args: &IncludeVarsArgs) -> Result<Vec<String>> {
    let Some(given) = &args.extensions else {
        return Ok(["yaml", "yml", "json"].map(String::from).into());
    };
    match given.as_str() {
        Some(text) if !call.release().include_vars_needs_list_of_extensions() => {
            call.warn("as in Ansible, each letter of extensions is one extension; give a list");
            Ok(text.chars().map(String::from).collect())
        }
        _ => Ok(texts_of(given.as_list().context("extensions must be a list")?)),
    }
}

/// Resolves the `dir` parameter. It is relative to the role's `vars`, or outside a role to the file
/// that has the task.
fn folder_named(call: &Call<'_>, name: &str) -> Result<PathBuf> {
    let folder = match call.vars().get::<PathBuf>("role_path")? {
        Some(role) if name.split('/').next() != Some("vars") => role.join("vars").join(name),
        Some(role) if role.join(name).exists() => role.join(name),
        Some(_) => name.into(),
        None => {
            let file = Path::new(&call.task.origin.source.name);
            file.parent().unwrap_or(file).join(name)
        }
    };
    ensure!(folder.exists(), "{} directory does not exist", folder.display());
    ensure!(folder.is_dir(), "{} is not a directory", folder.display());
    Ok(folder)
}

/// The files to load from `top` and its subfolders. They come folder by folder, with the folders
/// sorted by their paths as text.
fn files_under(args: &IncludeVarsArgs, top: &Path, extensions: &[String]) -> Result<Vec<PathBuf>> {
    let ignored = args
        .ignore_files
        .iter()
        .flat_map(|patterns| patterns.split_whitespace())
        .map(|pattern| regex::compile(&format!("{pattern}$"), Flags::default()))
        .collect::<Result<Vec<_>>>()
        .context("ignore_files")?;
    let wanted = named!(args.files_matching).regex()?;
    let mut folders = Vec::new();
    collect_folders(top, 1, Some(args.depth).filter(|depth| *depth > 0), &mut folders)?;
    folders.sort_by(|left, right| left.as_os_str().cmp(right.as_os_str()));
    let mut files = Vec::new();
    for folder in folders {
        for name in sorted_names(&folder)? {
            let path = folder.join(&name);
            let matches = |pattern: &regex::Regex| pattern.is_match(&name).unwrap_or(false);
            if !path.is_file() || ignored.iter().any(matches) || !wanted.iter().all(matches) {
                continue;
            }
            // Dots at the start of a name do not begin an extension.
            let extension =
                name.trim_start_matches('.').rsplit_once('.').map_or("", |(_, end)| end);
            if extensions.iter().any(|allowed| allowed == extension) {
                files.push(path);
            } else if !args.ignore_unknown_extensions {
                bail!(
                    "{} does not have a valid extension: {}",
                    path.display(),
                    extensions.join(", ")
                );
            }
        }
    }
    Ok(files)
}

fn collect_folders(
    folder: &Path,
    depth: i64,
    max_depth: Option<i64>,
    found: &mut Vec<PathBuf>,
) -> Result<()> {
    ensure!(depth < 100, "{} is nested too deep", folder.display());
    found.push(folder.into());
    if max_depth == Some(depth) {
        return Ok(());
    }
    let inner = sorted_names(folder)?.into_iter().map(|name| folder.join(name));
    inner
        .filter(|path| path.is_dir())
        .try_for_each(|path| collect_folders(&path, depth + 1, max_depth, found))
}
