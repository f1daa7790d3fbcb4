//! Filters on paths and URLs, as Python's `posixpath` and `urlsplit` have them.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use muster_values::paths::{absolute, expand_path, expand_variables};
use muster_values::{Map, Value};

use crate::call::{Builtin, Call, builtin};
use crate::evaluate::text_of;
use crate::lookups::files::matching_files;

pub(crate) const FILTERS: &[Builtin] = &[
    builtin("basename", "", |call| Ok(split_name(&call.text()?).1.into())),
    builtin("dirname", "", dirname),
    builtin("splitext", "", split_extension),
    builtin("path_join", "", join),
    builtin("normpath", "", |call| Ok(normalised(&call.text()?).into())),
    builtin("realpath", "", real_path).volatile(),
    builtin("expanduser", "", |call| Ok(expand_user(&call.text()?).into())).volatile(),
    builtin("expandvars", "", |call| Ok(expand_variables(&call.text()?).into())).volatile(),
    builtin("relpath", "start", relative).volatile(),
    builtin("commonpath", "", common),
    builtin("fileglob", "", |call| Ok(Value::from_iter(matching_files(Path::new(&call.text()?))?)))
        .volatile(),
    builtin("win_basename", "", |call| Ok(split_windows(&call.text()?)[2].into())),
    builtin("win_dirname", "", |call| {
        let path = call.text()?;
        let [drive, folder, _] = split_windows(&path);
        let trimmed =
            Some(folder.trim_end_matches(['\\', '/'])).filter(|trimmed| !trimmed.is_empty());
        Ok([drive, trimmed.unwrap_or(folder)].concat().into())
    }),
    builtin("win_splitdrive", "", |call| {
        let path = call.text()?;
        let [drive, folder, name] = split_windows(&path);
        Ok(Value::tuple([drive.into(), [folder, name].concat().into()]))
    }),
    builtin("urlsplit", "query", split_url),
];

/// Splits a path into the folder, with its final slash, and the name.
fn split_name(path: &str) -> (&str, &str) {
    path.split_at(path.rfind('/').map_or(0, |slash| slash + 1))
}

fn dirname(call: &Call<'_>) -> Result<Value> {
    let path = call.text()?;
    let folder = split_name(&path).0;
    Ok(Some(folder.trim_end_matches('/'))
        .filter(|trimmed| !trimmed.is_empty())
        .unwrap_or(folder)
        .into())
}

fn split_extension(call: &Call<'_>) -> Result<Value> {
    let path = call.text()?;
    let name = split_name(&path).1.trim_start_matches('.');
    let (stem, extension) =
        path.split_at(path.len() - name.rfind('.').map_or(0, |dot| name.len() - dot));
    Ok(Value::tuple([stem.into(), extension.into()]))
}

fn join(call: &Call<'_>) -> Result<Value> {
    ensure!(
        call.input.as_str().is_some() || call.input.as_list().is_some(),
        "it expects string or sequence, not {}",
        call.input.kind()
    );
    let mut path = PathBuf::new();
    for part in call.input.as_list().unwrap_or(std::slice::from_ref(&call.input)) {
        path.push(text_of(part)?);
    }
    Ok(path.display().to_string().into())
}

fn normalised(path: &str) -> String {
    let root = if path.starts_with('/') { "/" } else { "" };
    let mut parts = Vec::new();
    for part in path.split('/').filter(|part| !matches!(*part, "" | ".")) {
        if part == ".." && (parts.last().is_some_and(|last| *last != "..") || !root.is_empty()) {
            parts.pop();
        } else {
            parts.push(part);
        }
    }
    if parts.is_empty() && root.is_empty() {
        ".".into()
    } else {
        format!("{root}{}", parts.join("/"))
    }
}

fn real_path(call: &Call<'_>) -> Result<Value> {
    let path = std::path::absolute(normalised(&call.text()?))?;
    Ok(normalised(&path.canonicalize().unwrap_or(path).to_string_lossy()).into())
}

fn expand_user(path: &str) -> String {
    match path.strip_prefix('~').filter(|rest| rest.is_empty() || rest.starts_with('/')) {
        Some(rest) => format!("{}{rest}", expand_path("~").display()),
        None => path.to_owned(),
    }
}

fn relative(call: &Call<'_>) -> Result<Value> {
    let path = absolute(Path::new(&call.text()?))?;
    let start = absolute(Path::new(&call.string_or("start", ".")?))?;
    let shared = path.iter().zip(&start).take_while(|(left, right)| left == right).count();
    let relative_path: PathBuf =
        start.iter().skip(shared).map(|_| "..".as_ref()).chain(path.iter().skip(shared)).collect();
    Ok(normalised(&relative_path.to_string_lossy()).into())
}

fn common(call: &Call<'_>) -> Result<Value> {
    let paths = call
        .input
        .as_list()
        .context("expected a list")?
        .iter()
        .map(|path| PathBuf::from(path.to_string()));
    let common_prefix = |left: PathBuf, right: PathBuf| {
        left.iter().zip(&right).take_while(|(a, b)| a == b).map(|(part, _)| part).collect()
    };
    Ok(paths.reduce(common_prefix).context("the list is empty")?.display().to_string().into())
}

/// Splits a Windows path into the drive or share, the folder with its final separator, and the
/// name.
fn split_windows(path: &str) -> [&str; 3] {
    let share = || path.match_indices(['\\', '/']).nth(3).map_or(path.len(), |(at, _)| at);
    let drive = if path.starts_with("\\\\") {
        share()
    } else if path.get(1..2) == Some(":") {
        2
    } else {
        0
    };
    let (drive, rest) = path.split_at(drive);
    let (folder, name) = rest.split_at(rest.rfind(['\\', '/']).map_or(0, |at| at + 1));
    [drive, folder, name]
}

fn split_url(call: &Call<'_>) -> Result<Value> {
    let parts = url_parts(&call.text()?)?;
    match call.optional("query") {
        Some(wanted) => {
            parts.get(wanted).cloned().with_context(|| format!("unknown URL component: {wanted}"))
        }
        None => Ok(parts.into()),
    }
}

pub(crate) fn url_parts(url: &str) -> Result<Map> {
    let (rest, fragment) = url.split_once('#').unwrap_or((url, ""));
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    let is_scheme = |text: &str| {
        text.starts_with(|c: char| c.is_ascii_alphabetic())
            && text.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c))
    };
    let (scheme, rest) =
        rest.split_once(':').filter(|(scheme, _)| is_scheme(scheme)).unwrap_or(("", rest));
    let (netloc, path) = rest
        .strip_prefix("//")
        .map_or(("", rest), |rest| rest.split_at(rest.find('/').unwrap_or(rest.len())));
    let (user, address) =
        netloc.rsplit_once('@').map_or((None, netloc), |(user, address)| (Some(user), address));
    let (host, port) =
        address.rsplit_once(':').filter(|(_, port)| !port.contains(']')).unwrap_or((address, ""));
    let host = host.trim_matches(['[', ']']).to_lowercase();
    let port = (!port.is_empty())
        .then(|| port.parse::<u16>().ok().context("the port is not a number"))
        .transpose()?;
    let or_null = |text: Option<&str>| text.map_or(Value::Null, Value::from);
    let parts = [
        ("fragment", fragment.into()),
        ("hostname", or_null(Some(host.as_str()).filter(|host| !host.is_empty()))),
        ("netloc", netloc.into()),
        ("password", or_null(user.and_then(|user| Some(user.split_once(':')?.1)))),
        ("path", path.into()),
        ("port", port.map_or(Value::Null, |port| Value::Int(port.into()))),
        ("query", query.into()),
        ("scheme", scheme.to_lowercase().into()),
        ("username", or_null(user.and_then(|user| user.split(':').next()))),
    ];
    Ok(parts.into_iter().map(|(name, value)| (name.into(), value)).collect())
}
