//! Folders of files that came from elsewhere, and so must not reach outside themselves.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt, symlink};
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use aws_lc_rs::digest;
use walkdir::{DirEntry, WalkDir};

/// As many links as Linux follows in one path.
const MAX_LINKS: usize = 40;
const MAX_DEPTH: usize = 100;

/// The paths under `root`, relative to it, each folder before what it holds. No link is followed.
pub fn paths_in(root: &Path, is_ignored: &dyn Fn(&Path) -> bool) -> Result<Vec<PathBuf>> {
    let relative = |entry: &DirEntry| entry.path().strip_prefix(root).map(Path::to_owned);
    let is_kept = |entry: &DirEntry| !relative(entry).is_ok_and(|path| is_ignored(&path));
    let entries = WalkDir::new(root).min_depth(1).sort_by_file_name().into_iter();
    entries.filter_entry(is_kept).map(|entry| Ok(relative(&entry?)?)).collect()
}

/// `name` without its `.` parts, if it is relative and has no `..`.
pub fn plain_path(name: &Path) -> Option<PathBuf> {
    let parts: Vec<_> = name.components().filter(|part| *part != Component::CurDir).collect();
    let is_plain = parts.iter().all(|part| matches!(part, Component::Normal(_)));
    (is_plain && parts.len() <= MAX_DEPTH).then(|| parts.iter().collect())
}

/// Whether `path`, which is relative to `root`, stays under it when its links are followed. What it
/// leads to need not exist.
pub fn stays_inside(root: &Path, path: &Path) -> bool {
    let mut reached = PathBuf::new();
    let mut rest = path.to_owned();
    let mut links = 0;
    while let Some(part) = rest.components().next() {
        let mut next: PathBuf = rest.components().skip(1).collect();
        match part {
            Component::CurDir => {}
            Component::ParentDir if reached.pop() => {}
            Component::Normal(name) => match root.join(&reached).join(name).read_link() {
                Ok(_) if links == MAX_LINKS => return false,
                Ok(target) => {
                    links += 1;
                    next = target.join(next);
                }
                Err(_) => reached.push(name),
            },
            _ => return false,
        }
        rest = next;
    }
    true
}

pub fn refuse_links_out_of(root: &Path) -> Result<()> {
    for path in paths_in(root, &|_| false)? {
        let is_safe = !root.join(&path).is_symlink() || stays_inside(root, &path);
        ensure!(is_safe, "{} is a link to a place outside its folder", path.display());
    }
    Ok(())
}

/// Writes a file that must not exist yet. Of `mode`, only whether it is executable is kept.
pub fn write_file(path: &Path, mode: u32, content: &mut impl Read) -> Result<u64> {
    let mode = if mode & 0o100 == 0 { 0o644 } else { 0o755 };
    let mut file = File::options().write(true).create_new(true).mode(mode).open(path)?;
    Ok(io::copy(content, &mut file)?)
}

/// Copies a role's or a collection's folder. A link to a file outside it becomes a copy of that
/// file, if the file is under `boundary`. Returns the links that lead anywhere else, which are left
/// out.
pub fn copy(
    from: &Path,
    to: &Path,
    boundary: &Path,
    is_ignored: &dyn Fn(&Path) -> bool,
) -> Result<Vec<PathBuf>> {
    let boundary = boundary.canonicalize()?;
    let mut left_out = Vec::new();
    for path in paths_in(from, is_ignored)? {
        let source = from.join(&path);
        let target = to.join(&path);
        let is_reachable = || source.canonicalize().is_ok_and(|real| real.starts_with(&boundary));
        let copy_file = || {
            let mut file = File::open(&source)?;
            write_file(&target, file.metadata()?.permissions().mode(), &mut file)
        };
        if source.is_symlink() && stays_inside(from, &path) {
            symlink(source.read_link()?, target)?;
        } else if source.is_symlink() && !(source.is_file() && is_reachable()) {
            left_out.push(path);
        } else if source.is_dir() {
            fs::create_dir(target)?;
        } else if source.is_file() {
            copy_file().with_context(|| format!("cannot copy {}", source.display()))?;
        } else {
            bail!("{} is not a file, a folder or a link", source.display());
        }
    }
    Ok(left_out)
}

pub fn sha256_of(path: &Path) -> Result<String> {
    let mut file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
    let mut hash = digest::Context::new(&digest::SHA256);
    let mut buffer = [0; 32 << 10];
    loop {
        match file.read(&mut buffer)? {
            0 => return Ok(hex::encode(hash.finish())),
            count => hash.update(&buffer[..count]),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_link_is_judged_by_where_it_really_leads() {
        let root = tempfile::tempdir().unwrap();
        fs::create_dir(root.path().join("sub")).unwrap();
        let links = [
            ("sub/up", "..", true),
            ("dangling", "sub/../nothing", true),
            ("through", "sub/up/sub", true),
            ("past", "sub/up/../nothing", false),
            ("absolute", "/etc", false),
            ("circle", "circle", false),
        ];
        for (name, target, _) in links {
            symlink(target, root.path().join(name)).unwrap();
        }
        for (name, _, is_inside) in links {
            assert_eq!(stays_inside(root.path(), name.as_ref()), is_inside, "{name}");
        }
    }
}
