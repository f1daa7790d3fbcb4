//! The folder that holds the copy. A file appears there only whole and verified.

use std::collections::BTreeMap;
use std::fs::{self, File, Permissions};
use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use aws_lc_rs::digest::{self, SHA256, SHA512};
use muster_events::Status;
use muster_runner::Host;
use muster_tasks::Permit;
use muster_tasks::transfer::{Checksum, Progress};
use parking_lot::Mutex;
use tempfile::NamedTempFile;

const CHECKSUMS: &str = "SHA256SUMS";
/// Marks a folder as a copy, which a later run may update. It holds the version of the layout.
const MARKER: (&str, &str) = (".muster-mirror", "1\n");

pub struct Folder {
    root: PathBuf,
    /// The name under which this machine's downloads are reported.
    reporter: Host,
    /// The SHA-256 of each file that this run has stored or found right, by its path.
    stored: Mutex<BTreeMap<String, String>>,
}

impl Folder {
    /// # Errors
    /// If the folder holds anything but an earlier copy.
    pub fn open(root: &Path, _: Permit, reporter: Host) -> Result<Self> {
        let name = root.display();
        let unwritable = || format!("cannot write to {name}");
        fs::create_dir_all(root).with_context(unwritable)?;
        let marker = root.join(MARKER.0);
        let is_copy = fs::read_to_string(&marker).is_ok_and(|version| version == MARKER.1);
        ensure!(
            is_copy || fs::read_dir(root).with_context(unwritable)?.next().is_none(),
            "{name} is not empty, and holds no copy that this muster made; name a new folder"
        );
        fs::write(marker, MARKER.1).with_context(unwritable)?;
        Ok(Self { root: root.to_owned(), reporter, stored: Mutex::default() })
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.join(name)
    }

    /// Has `fetch` write the file to the path that it is given, unless the folder has it already.
    pub async fn store(
        &self,
        name: &str,
        expected: &Checksum,
        fetch: impl AsyncFnOnce(PathBuf, Progress<'_>) -> Result<()>,
    ) -> Result<()> {
        let path = self.path(name);
        if checksum_of(&path, expected.algorithm).ok().as_ref() != Some(expected) {
            let task = format!("fetch {name}");
            let started = self.reporter.begin(&task);
            let temporary = self.temporary_file(name)?.into_temp_path();
            fetch(temporary.to_path_buf(), &self.reporter.progress_of(name)).await?;
            let found = checksum_of(&temporary, expected.algorithm)?;
            ensure!(
                found == *expected,
                "wrong checksum: the download has {found}, and not {expected}"
            );
            fs::set_permissions(&temporary, Permissions::from_mode(0o644))?;
            temporary.persist(&path)?;
            self.reporter.report(&task, Status::Changed, Vec::new(), started.elapsed());
        }
        let sha256 = match expected.algorithm {
            "sha256" => expected.clone(),
            _ => checksum_of(&path, "sha256")?,
        };
        self.stored.lock().insert(name.into(), sha256.hex);
        Ok(())
    }

    pub fn write(&self, name: &str, content: &[u8]) -> Result<()> {
        let path = self.path(name);
        if fs::read(&path).ok().as_deref() != Some(content) {
            let mut file = self.temporary_file(name)?;
            file.write_all(content).with_context(|| format!("cannot write {}", path.display()))?;
            file.as_file().set_permissions(Permissions::from_mode(0o644))?;
            file.persist(&path)?;
        }
        self.stored.lock().insert(name.into(), sha256_of(content).hex);
        Ok(())
    }

    /// Lists the files in the form that `sha256sum -c` reads.
    pub fn write_checksums(&self) -> Result<()> {
        let lines: String =
            self.stored.lock().iter().map(|(name, hex)| format!("{hex}  {name}\n")).collect();
        self.write(CHECKSUMS, lines.as_bytes())
    }

    /// A new file beside the place of `name`. The name may come from a registry or a host.
    fn temporary_file(&self, name: &str) -> Result<NamedTempFile> {
        ensure!(is_plain_path(name), "'{name}' cannot be the name of a file in the copy");
        let path = self.path(name);
        let folder = path.parent().unwrap_or(&self.root);
        let unwritable = || format!("cannot write to {}", folder.display());
        fs::create_dir_all(folder).with_context(unwritable)?;
        NamedTempFile::new_in(folder).with_context(unwritable)
    }
}

/// Whether `path` stays inside the folder, and needs no quoting in a URL or in nginx's file.
pub fn is_plain_path(path: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-+~:".contains(c);
    path.split('/')
        .all(|part| !part.is_empty() && !part.starts_with('.') && part.chars().all(is_plain))
}

pub fn sha256_of(content: &[u8]) -> Checksum {
    Checksum { algorithm: "sha256", hex: hex::encode(digest::digest(&SHA256, content)) }
}

fn checksum_of(path: &Path, algorithm: &'static str) -> Result<Checksum> {
    let mut context = digest::Context::new(if algorithm == "sha512" { &SHA512 } else { &SHA256 });
    let mut file = File::open(path)?;
    let mut buffer = vec![0; 1 << 16];
    while let length @ 1.. = file.read(&mut buffer)? {
        context.update(&buffer[..length]);
    }
    Ok(Checksum { algorithm, hex: hex::encode(context.finish()) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_from_elsewhere_cannot_leave_the_folder_or_break_a_configuration() {
        assert!(is_plain_path("v2/r.example_5000/a/b/blobs/sha256:00"));
        for path in ["/etc/passwd", "v2/../../x", "a//b", "a b", "a;b", "a/{{ b }}", ""] {
            assert!(!is_plain_path(path), "{path}");
        }
    }
}
