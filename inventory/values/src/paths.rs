//! Paths as an operator writes them: with `~`, environment variables and `..`.

use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result};

pub fn expand_variables(text: &str) -> String {
    expand_with(text, |name| std::env::var(name).ok())
}

/// Names the folder in which a job from git has its requirements.
pub const REQUIREMENTS_VARIABLE: &str = "MUSTER_REQUIREMENTS";

/// Expands `$NAME` and `${NAME}`. A variable that is not set stays as written.
pub fn expand_with(text: &str, value_of: impl Fn(&str) -> Option<String>) -> String {
    let mut pieces = text.split('$');
    let mut expanded = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let end =
            piece.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(piece.len());
        let (name, rest) = piece
            .strip_prefix('{')
            .and_then(|rest| rest.split_once('}'))
            .unwrap_or(piece.split_at(end));
        match value_of(name) {
            Some(value) => expanded.extend([&value, rest]),
            None => expanded.extend(["$", piece]),
        }
    }
    expanded
}

/// Expands the environment's variables and a leading `~`.
pub fn expand_path(path: &str) -> PathBuf {
    let expanded = expand_variables(path);
    match (Path::new(&expanded).strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest).components().collect(),
        _ => expanded.into(),
    }
}

/// Makes `path` absolute and removes each `..`, without following links.
pub fn absolute(path: &Path) -> Result<PathBuf> {
    let mut clean = PathBuf::new();
    for component in std::path::absolute(path)?.components() {
        match component {
            Component::ParentDir => drop(clean.pop()),
            other => clean.push(other),
        }
    }
    Ok(clean)
}

/// The names of a folder's entries, sorted.
pub fn sorted_names(folder: &Path) -> Result<Vec<String>> {
    let names = folder.read_dir().and_then(|entries| {
        entries
            .map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()))
            .collect::<Result<Vec<_>, _>>()
    });
    let mut names = names.with_context(|| format!("cannot list {}", folder.display()))?;
    names.sort();
    Ok(names)
}
