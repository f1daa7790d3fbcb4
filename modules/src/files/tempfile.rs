//! `tempfile`.

use anyhow::Result;

use super::path_info::PathInfo;
use crate::catalogue::{Spec, module};
use crate::digest::random_hex;
use crate::{Call, Reply};

pub const TEMPFILE: Spec =
    module("tempfile", "state:file,directory=file path:path prefix=ansible. suffix", |call| {
        Box::pin(tempfile(call))
    })
    .without_check_mode();

async fn tempfile(call: &Call<'_>) -> Result<Reply> {
    // `mktemp` has no suffix in BusyBox. With -C the shell creates a file only if there is none.
    const MAKE: &str = r#"path=$(cd "${1:-${TMPDIR:-/tmp}}" && pwd)/$2 || exit; set -C
        (umask 077; if [ "$3" = file ]; then : >"$path"; else mkdir "$path"; fi) || exit
        field path; printf %s "$path"; inspect "$path""#;
    let name = format!(
        "{}{}{}",
        call.text_or_empty("prefix"),
        random_hex()?.get(..8).unwrap_or_default(),
        call.text_or_empty("suffix")
    );
    let found = call
        .apply(call.file_script(MAKE).args([
            call.text_or_empty("path"),
            &name,
            call.text_or_empty("state"),
        ]))
        .await?;
    let path = muster_inventory::text_from(found.bytes("path").unwrap_or_default());
    Ok(Reply::new(true).with_all(PathInfo::read(&path, &found)?.summary()).with("path", path))
}
