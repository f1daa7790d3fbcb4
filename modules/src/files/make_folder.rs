//! Making a folder on a host.

use anyhow::Result;

use super::look::{Also, Look};
use crate::Call;
use crate::program::words;

impl Call<'_> {
    /// As `mkdir -p` does. Check mode withholds it.
    pub(crate) async fn make_folder(&self, path: &str) -> Result<()> {
        let script = self.script(include_str!("make_folder.sh")).args([path]);
        self.launch(script, Vec::new()).await?.checked(&words!["mkdir", "-p", path]).map(drop)
    }

    /// Makes the missing folders above `look`, and returns their paths.
    pub(super) async fn make_folders_above(&self, look: &Look) -> Result<Vec<String>> {
        let missing = look.missing_folders();
        if !missing.iter().any(|folder| folder.ends_with("/..")) {
            if let Some(deepest) = missing.last() {
                self.make_folder(deepest).await?;
            }
            return Ok(missing);
        }
        // Once `new` is made, `new/..` and what follows it may turn out to be old folders.
        let mut made = Vec::new();
        for folder in missing {
            if !self.look(&folder, Also::Nothing).await?.is_folder() {
                self.make_folder(&folder).await?;
                made.push(folder);
            }
        }
        Ok(made)
    }
}
