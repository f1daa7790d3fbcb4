//! Making a folder on a host.

use anyhow::Result;

use super::path_info::{Extra, PathInfo};
use crate::Call;
use crate::program::command_line;

impl Call<'_> {
    /// Creates a folder and its parents, as `mkdir -p` does. Check mode skips it.
    pub(crate) async fn make_folder(&self, path: &str) -> Result<()> {
        let script = self.script(include_str!("make_folder.sh")).args([path]);
        self.run_script(script, Vec::new())
            .await?
            .checked(&command_line!["mkdir", "-p", path])
            .map(drop)
    }

    /// Creates the missing parent folders of the inspected path, and returns their paths.
    pub(super) async fn make_parent_folders(&self, info: &PathInfo) -> Result<Vec<String>> {
        let missing = info.missing_folders();
        if !missing.iter().any(|folder| folder.ends_with("/..")) {
            if let Some(deepest) = missing.last() {
                self.make_folder(deepest).await?;
            }
            return Ok(missing);
        }
        // In a path such as `new/../other`, the parts after `new` may turn out to exist once `new`
        // is created, so each folder is inspected in turn.
        let mut made = Vec::new();
        for folder in missing {
            if !self.inspect(&folder, Extra::Nothing).await?.is_folder() {
                self.make_folder(&folder).await?;
                made.push(folder);
            }
        }
        Ok(made)
    }
}
