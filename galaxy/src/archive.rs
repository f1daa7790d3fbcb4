//! Unpacks a tar file, which may be compressed with gzip.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use flate2::bufread::MultiGzDecoder;
use tar::EntryType;

use crate::tree::{plain_path, write_file};

/// The limit for a download, and for what an archive unpacks to.
pub const MAX_BYTES: u64 = 2 << 30;
const MAX_ENTRIES: usize = 500_000;

const GZIP_START: &[u8] = b"\x1f\x8b";
const OTHER_FORMATS: [(&[u8], &str); 4] = [
    (b"BZh", "a bzip2 file"),
    (b"\xfd7zXZ", "an xz file"),
    (b"PK\x03\x04", "a zip file"),
    (b"<", "a web page"),
];

/// Unpacks into an empty folder. Symbolic links are made last, so nothing is written through one.
/// The caller checks where they lead.
pub fn unpack(archive: &Path, folder: &Path) -> Result<()> {
    let file = File::open(archive).with_context(|| format!("cannot read {}", archive.display()))?;
    let mut reader = BufReader::new(file);
    let start = reader.fill_buf()?;
    if let Some((_, format)) = OTHER_FORMATS.iter().find(|(magic, _)| start.starts_with(magic)) {
        bail!("it is {format}, and not a .tar or .tar.gz file");
    }
    let plain: Box<dyn Read> = match start.starts_with(GZIP_START) {
        true => Box::new(MultiGzDecoder::new(reader)),
        false => Box::new(reader),
    };
    let mut tar = tar::Archive::new(plain.take(MAX_BYTES));
    let mut unpacking = Unpacking { folder, links: Vec::new(), copied_bytes: 0 };
    let unpacked = unpacking.add_all(&mut tar);
    let mut rest = tar.into_inner();
    // gzip's checksum is at the very end.
    let finished = unpacked.and_then(|()| Ok(io::copy(&mut rest, &mut io::sink())?));
    ensure!(rest.limit() > 0, "it unpacks to over {} GB", MAX_BYTES >> 30);
    finished.context("the archive cannot be unpacked")?;
    unpacking.make_links()
}

struct Unpacking<'a> {
    folder: &'a Path,
    /// Each symbolic link's path and target.
    links: Vec<(PathBuf, PathBuf)>,
    /// The size of the copies that stand for hard links.
    copied_bytes: u64,
}

impl Unpacking<'_> {
    fn add_all(&mut self, tar: &mut tar::Archive<impl Read>) -> Result<()> {
        for (count, entry) in tar.entries().map_err(without_content)?.enumerate() {
            ensure!(count < MAX_ENTRIES, "it has over {MAX_ENTRIES} files");
            let mut entry = entry.map_err(without_content)?;
            let name = entry.path()?.into_owned();
            self.add(&name, &mut entry).with_context(|| name.display().to_string())?;
        }
        Ok(())
    }

    fn add(&mut self, name: &Path, entry: &mut tar::Entry<'_, impl Read>) -> Result<()> {
        let kind = entry.header().entry_type();
        if kind == EntryType::XGlobalHeader {
            return Ok(());
        }
        let path = self.inside(name)?;
        if kind.is_dir() {
            return Ok(fs::create_dir_all(path)?);
        }
        ensure!(path != self.folder, "it has no name");
        path.parent().map(fs::create_dir_all).transpose()?;
        // In a tar file, the last of two entries with one name counts.
        fs::remove_file(&path).ok();
        let target = entry.link_name()?.unwrap_or_default().into_owned();
        match kind {
            EntryType::Regular | EntryType::Continuous => {
                let size = write_file(&path, entry.header().mode()?, entry)?;
                ensure!(size == entry.size(), "it is cut short");
            }
            EntryType::Link => {
                let mut original = File::open(self.inside(&target)?)?;
                let mode = original.metadata()?.permissions().mode();
                self.copied_bytes += write_file(&path, mode, &mut original)?;
                ensure!(self.copied_bytes < MAX_BYTES, "it has too many hard links");
            }
            EntryType::Symlink => self.links.push((path, target)),
            _ => bail!("it is not a file, a folder or a link"),
        }
        Ok(())
    }

    fn inside(&self, name: &Path) -> Result<PathBuf> {
        Ok(self.folder.join(plain_path(name).context("the path leads outside its folder")?))
    }

    /// Every link's parent is a real folder by now, so a link in such a place cannot be made.
    fn make_links(&self) -> Result<()> {
        self.links.iter().try_for_each(|(path, target)| {
            let name = path.strip_prefix(self.folder)?.display();
            symlink(target, path)
                .with_context(|| format!("{name} is a link, and something else too"))
        })
    }
}

/// The errors of the `tar` crate quote the bytes that it took for a header.
fn without_content(error: io::Error) -> anyhow::Error {
    match error.kind() {
        io::ErrorKind::Other => anyhow::anyhow!("it is damaged, or is no tar file"),
        _ => error.into(),
    }
}
