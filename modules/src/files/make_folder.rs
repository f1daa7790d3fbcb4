//! Making a folder on a host.

use anyhow::Result;

use crate::Call;
use crate::program::words;

impl Call<'_> {
    /// As `mkdir -p` does. Check mode withholds it.
    pub(crate) async fn make_folder(&self, path: &str) -> Result<()> {
        let script = self.script(include_str!("make_folder.sh")).args([path]);
        self.launch(script, Vec::new()).await?.checked(&words!["mkdir", "-p", path]).map(drop)
    }
}
