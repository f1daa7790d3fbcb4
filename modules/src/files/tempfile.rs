//! `tempfile`.

use anyhow::Result;

use super::look::Look;
use crate::catalogue::{Spec, module};
use crate::digest::random_word;
use crate::{Call, Reply};

pub const TEMPFILE: Spec =
    module("tempfile", "state:file,directory=file path:path prefix=ansible. suffix", |call| {
        Box::pin(tempfile(call))
    })
    .without_check_mode();

async fn tempfile(call: &Call<'_>) -> Result<Reply> {
    // `mktemp` has no suffix in BusyBox. With -C the shell creates a file only if there is none.
    const MAKE: &str = r#"path=$(cd "${1:-${TMPDIR:-/tmp}}" && pwd)/$2 || exit; set -C
        (umask 077; if [ "$3" = file ]; then : >"$path"; else mkdir "$path"; fi) || exit; field path; printf %s "$path"; look "$path""#;
    let name = format!(
        "{}{}{}",
        call.word("prefix"),
        random_word()?.get(..8).unwrap_or_default(),
        call.word("suffix")
    );
    let found = call
        .apply(call.file_script(MAKE).args([call.word("path"), &name, call.word("state")]))
        .await?;
    let path = muster_inventory::text_from(found.bytes("path").unwrap_or_default());
    Ok(Reply::new(true).with_all(Look::read(&path, &found)?.summary()).with("path", path))
}
