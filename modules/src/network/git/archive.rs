//! `git`'s `archive`.

use anyhow::{Result, bail};

use super::repository::Git;
use crate::Reply;
use crate::files::{Also, Attributes, Content, Writing, join};

impl Git<'_> {
    pub async fn archive(&self, mut reply: Reply) -> Result<Reply> {
        let call = self.call;
        let Some(path) = call.filled("archive") else { return Ok(reply) };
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
            let archive = (self.inside().all(["archive", "--format", format, "--output", &file]))
                .option("--prefix", call.filled("archive_prefix"))
                .word(self.version);
            self.change(archive).await?;
            let look = call.look(&path, Also::Checksum).await?;
            self.writing(look.entry.is_some())?
                .converge(call, &look, true, &Content::Remote(file))
                .await
        });
        reply.changed_if(made.await?.is("changed"));
        Ok(reply)
    }

    /// A new archive gets the task's `umask`.
    fn writing(&self, exists: bool) -> Result<Writing> {
        let Some(umask) = self.call.filled("umask").filter(|_| !exists) else {
            return Ok(Writing::default());
        };
        let mode = 0o666 & !u32::from_str_radix(umask, 8)?;
        Ok(Attributes::default().with_mode(mode).into())
    }
}
