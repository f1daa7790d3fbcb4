//! Whether other users of a host may read a file, which decides where its diff may be kept.

use anyhow::Result;

use super::path_info::{PathInfo, folder_of};
use crate::Call;

const OTHERS_READ: u32 = 0o004;
const OTHERS_EXECUTE: u32 = 0o001;

/// Whether the file is private. It is public only if every user can read it, both now and with
/// `new_mode`.
pub(super) async fn is_private(
    call: &Call<'_>,
    info: &PathInfo,
    new_mode: u32,
    has_directory_mode: bool,
) -> Result<bool> {
    let old_mode = info.entry.as_ref().map_or(new_mode, |entry| entry.mode());
    // Without diffs nobody uses the answer, so the host is not asked.
    if !call.task.diff || old_mode & new_mode & OTHERS_READ == 0 {
        return Ok(true);
    }
    let has_new_folders = !info.missing_folders().is_empty();
    if has_new_folders && (info.umask & OTHERS_EXECUTE != 0 || has_directory_mode) {
        return Ok(true);
    }
    let folder = if has_new_folders { info.nearest.as_str() } else { folder_of(info.real_path()) };
    let found = call.probe(call.script(include_str!("privacy.sh")).args([folder])).await?;
    let modes = found.words("modes");
    let is_open =
        |mode: &String| u32::from_str_radix(mode, 8).is_ok_and(|mode| mode & OTHERS_EXECUTE != 0);
    Ok(modes.is_empty() || !modes.iter().all(is_open))
}
