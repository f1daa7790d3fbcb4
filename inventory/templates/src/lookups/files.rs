//! Lookups that find, read or render the controller's files.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use muster_values::paths::{expand_path, sorted_names};
use muster_values::{FirstFoundFolder, Map, Value, literal, map, regex, text, text_from};

use crate::call::{Builtin, Call, builtin};
use crate::evaluate::{data_in_text, is_bare_variable, resolve};
use crate::files::{self, FileSyntax, candidates, evaluate_file, find_file};
use crate::operators;

/// The variable that holds the subfolder in which the current task's files are looked for.
pub const TASK_FOLDER_VARIABLE: &str = "_task_folder";

pub(crate) const LOOKUPS: &[Builtin] = &[
    builtin("file", "* lstrip rstrip", file),
    builtin("unvault", "", |call| Ok(Value::from_iter([read(call, &call.text()?)?]))),
    builtin("fileglob", "", fileglob),
    builtin("template", "* convert_data template_vars jinja2_native **", template),
    builtin("first_found", "* files paths skip _folder", first_found).taking_all_terms(),
];

/// The content of a file that may be a vault. As in Ansible, bytes that are not UTF-8 pass through
/// unchanged.
pub(super) fn read(call: &Call<'_>, name: &str) -> Result<String> {
    let vault = call.render.scope.controller().vault();
    let bytes = text::read_bytes(&find_file(&call.render.scope, "files", name)?)?;
    let Some(plaintext) = vault.open(&bytes)? else { return Ok(text_from(&bytes)) };
    let text = text_from(&plaintext);
    vault.record_secret(&text);
    Ok(text)
}

fn file(call: &Call<'_>) -> Result<Value> {
    let content = read(call, &call.text()?)?;
    let content = if call.flag("lstrip") { content.trim_start() } else { &content };
    Ok(Value::from_iter([if call.flag_or("rstrip", true) { content.trim_end() } else { content }]))
}

fn fileglob(call: &Call<'_>) -> Result<Value> {
    for pattern in candidates(&call.render.scope, "files", &expand_path(&call.text()?)) {
        let found = matching_files(&pattern)?;
        if !found.is_empty() {
            return Ok(Value::from_iter(found));
        }
    }
    Ok(Vec::new().into())
}

/// The files that a shell wildcard names, sorted.
pub(crate) fn matching_files(pattern: &Path) -> Result<Vec<String>> {
    let mut found = vec![PathBuf::new()];
    for part in pattern.components() {
        let name = part.as_os_str().to_string_lossy();
        if !name.contains(['*', '?', '[']) {
            found.iter_mut().for_each(|path| path.push(part));
            continue;
        }
        let wildcard = regex::wildcard(&name)?;
        let is_match = |entry: &String| {
            wildcard.is_match(entry).unwrap_or(false)
                && (name.starts_with('.') || !entry.starts_with('.'))
        };
        let matches_in = |folder: &PathBuf| {
            let entries = sorted_names(&Path::new(".").join(folder)).unwrap_or_default();
            entries.into_iter().filter(is_match).map(|entry| folder.join(entry)).collect::<Vec<_>>()
        };
        found = found.iter().flat_map(matches_in).collect();
    }
    Ok(found.iter().filter(|path| path.is_file()).map(|path| path.display().to_string()).collect())
}

fn template(call: &Call<'_>) -> Result<Value> {
    let mut syntax = FileSyntax::default();
    for (name, value) in &call.rest.named {
        ensure!(syntax.set(&name.to_string(), value)?, "the argument {name} is not supported");
    }
    let template_vars = call
        .optional("template_vars")
        .map(|vars| operators::entries(&resolve(vars)?))
        .transpose()?;
    let path = find_file(&call.render.scope, "templates", &call.text()?)?;
    let mut overrides =
        map! { "template_path" => call.text()?, "template_destpath" => Value::Null };
    overrides.extend(template_vars.as_deref().cloned().unwrap_or_default());
    let value = evaluate_file(&path, &syntax, overrides, &call.render.scope)?;
    let Some(text) = value.as_str().filter(|_| !call.release().has_typed_templates()) else {
        return Ok(vec![value].into());
    };
    let scope = &call.render.scope;
    let is_number = |value: &Value| matches!(value, Value::Int(_) | Value::Float(_));
    if let Some(number) = literal::python(text.trim_end()).filter(is_number)
        && is_bare_variable(&files::read(scope.controller().vault(), &path)?, scope)
    {
        return Ok(vec![number].into());
    }
    if !call.flag_or("convert_data", true) {
        return Ok(vec![Value::Verbatim(text.into())].into());
    }
    Ok(vec![data_in_text(text).unwrap_or(value)].into())
}

fn first_found(call: &Call<'_>) -> Result<Value> {
    let given = ["files", "paths", "skip"]
        .into_iter()
        .filter_map(|name| Some((name.into(), call.given(name)?.clone())));
    let mut options: Map = given.collect();
    let terms = if call.input.is_true() { call.input.clone() } else { options.clone().into() };
    let mut names = Vec::new();
    collect_names(&terms, &mut options, &mut names)?;
    let folder = match call.given("_folder") {
        Some(of_loop) => of_loop.to_string(),
        None => search_folder(call, &terms)?,
    };
    match names.iter().find_map(|name| find_file(&call.render.scope, &folder, name).ok()) {
        Some(path) => Ok(Value::from_iter([path.display().to_string()])),
        None if options.get("skip").and_then(Value::as_flag) == Some(true) => Ok(Vec::new().into()),
        None => bail!("No file was found among {}", names.join(", ")),
    }
}

/// The subfolder in which `first_found` looks when a template calls it.
fn search_folder(call: &Call<'_>, terms: &Value) -> Result<String> {
    terms.wholly_defined()?;
    Ok(match call.release().first_found_folder() {
        FirstFoundFolder::Files => "files".into(),
        FirstFoundFolder::None => String::new(),
        FirstFoundFolder::OfTask => {
            let of_task = call.render.scope.variable(TASK_FOLDER_VARIABLE)?;
            of_task.map_or_else(|| "files".into(), |folder| folder.to_string())
        }
    })
}

/// Collects the candidate file names of `first_found`. A name that needs something undefined is
/// skipped.
fn collect_names(term: &Value, options: &mut Map, names: &mut Vec<String>) -> Result<()> {
    let files = match term {
        Value::List(terms) | Value::Tuple(terms) => {
            return terms.iter().try_for_each(|term| collect_names(term, options, names));
        }
        Value::Map(term_options) => {
            options.extend(Map::clone(term_options));
            options.get("files").context("a dictionary needs files")?
        }
        other => other,
    };
    let split = |value: &Value, separators: &[char]| -> Vec<String> {
        let texts = value.one_or_many().iter().filter_map(Value::as_str);
        texts.flat_map(|text| text.split(separators)).map(|name| name.trim().to_owned()).collect()
    };
    let folders = options
        .get("paths")
        .map(|paths| split(paths, &[',', ':', ';']))
        .filter(|folders| !folders.is_empty());
    for folder in folders.unwrap_or_else(|| vec![String::new()]) {
        names.extend(
            split(files, &[',', ';'])
                .iter()
                .map(|name| Path::new(&folder).join(name).display().to_string()),
        );
    }
    Ok(())
}
