//! `file` with the state `absent`.

use anyhow::Result;
use muster_inventory::{Map, Value, map, text_from};
use muster_tasks::Supervision;

use super::path_info::PathInfo;
use super::registered_diff::StateDiff;
use crate::{Call, Reply};

pub(super) async fn remove(call: &Call<'_>, info: &PathInfo) -> Result<Reply> {
    // With a slash at its end, `rm` would empty the folder that a link leads to.
    const REMOVE: &str = r#"[ ! -L "$1" ] || [ -z "$2" ] ||
            fail "$1/ leads through a link; name the link or the folder"
        [ "$(cd -P "$1/" 2>/dev/null && pwd)" != / ] || [ -L "$1" ] ||
            fail "refusing to remove the root folder"
        rm -rf "$1""#;
    let exists = info.lstat().is_some();
    let mut reply = Reply::new(exists).with("path", &info.path).with("state", "absent");
    if !exists {
        return Ok(reply);
    }
    let mut state_diff = StateDiff::for_path(&info.path);
    state_diff.record("state", info.state(), "absent");
    if info.state() == "directory" && StateDiff::is_read(call) {
        state_diff.before.insert("path_content".into(), content_of(call, &info.path).await?.into());
    }
    let bare = info.path.trim_end_matches('/');
    let trailing_slashes = info.path.get(bare.len()..).unwrap_or_default();
    call.apply(call.script(REMOVE).args([bare, trailing_slashes])).await?;
    reply.add_state_diff(
        &info.path,
        map! { "state" => info.state() },
        map! { "state" => "absent" },
    );
    Ok(reply.with("diff", state_diff.into_map()))
}

/// The paths of all folders and of all files below `folder`.
async fn content_of(call: &Call<'_>, folder: &str) -> Result<Map> {
    let script = call.script(include_str!("folder_content.sh")).args([folder]);
    let listed = call.target()?.query(Call::command(script, Supervision::Watched)).await?.stdout;
    let paths_of = |kind: &[u8]| {
        let paths = listed.split(|byte| *byte == 0).filter_map(|entry| entry.strip_prefix(kind));
        paths.map(text_from).collect::<Value>()
    };
    Ok(map! { "directories" => paths_of(b"d"), "files" => paths_of(b"f") })
}
