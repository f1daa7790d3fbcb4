//! `git`'s `archive`.

use anyhow::{Result, bail};

use super::repository::Git;
use crate::Reply;
use crate::arguments::TextField;
use crate::files::{Attributes, Content, Extra, FileWriter, join};

impl Git<'_> {
    pub async fn archive(&self, mut reply: Reply) -> Result<Reply> {
        let call = self.call;
        let Some(path) = self.args.archive.non_empty() else { return Ok(reply) };
        if call.is_check() {
            return Ok(reply.with("changed", true));
        }
        let format = match path.rsplit('.').next() {
            Some("gz") => "tar.gz",
            Some(ending @ ("tgz" | "tar" | "zip")) => ending,
            _ => bail!("archive must end in .zip, .tar.gz, .tar or .tgz"),
        };
        let path = if path.starts_with('/') { path.into() } else { join(self.dest, path) };
        let made = call.with_temporary_folder(async |folder| {
            let file = join(folder, "archive");
            let archive =
                (self.in_checkout().args(["archive", "--format", format, "--output", &file]))
                    .option("--prefix", self.args.archive_prefix.non_empty())
                    .arg(self.version);
            self.change(archive).await?;
            let info = call.inspect(&path, Extra::Checksum).await?;
            self.writer(info.entry.is_some())?
                .converge(call, &info, true, &Content::Remote(file))
                .await
        });
        reply.changed_if(made.await?.is("changed"));
        Ok(reply)
    }

    /// A new archive gets the task's `umask`.
    fn writer(&self, exists: bool) -> Result<FileWriter> {
        let Some(umask) = self.umask.filter(|_| !exists) else {
            return Ok(FileWriter::default());
        };
        let mode = 0o666 & !u32::from_str_radix(umask, 8)?;
        Ok(Attributes::default().with_mode(mode).into())
    }
}
