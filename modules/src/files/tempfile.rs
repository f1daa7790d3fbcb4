//! `tempfile`.

use anyhow::{Result, ensure};

use super::path_info::PathInfo;
use crate::arguments::{HostPath, TextField, arguments, choices, named};
use crate::catalogue::{Spec, module};
use crate::digest::random_hex;
use crate::{Call, Reply};

pub const TEMPFILE: Spec = module!("tempfile", TempfileArgs, tempfile).without_check_mode();

arguments! {
    struct TempfileArgs {
        state: State = State::File,
        path: Option<HostPath>,
        prefix: String = "ansible.",
        suffix: Option<String>,
    }
}

choices! {
    enum State {
        File = "file",
        Directory = "directory",
    }
}

async fn tempfile(call: &Call<'_>, args: &TempfileArgs) -> Result<Reply> {
    // `mktemp` has no suffix in BusyBox. With -C the shell creates a file only if there is none.
    const MAKE: &str = r#"path=$(cd "${1:-${TMPDIR:-/tmp}}" && pwd)/$2 || exit; set -C
        (umask 077; if [ "$3" = file ]; then : >"$path"; else mkdir "$path"; fi) || exit
        field path; printf %s "$path"; inspect "$path""#;
    for part in [named!(args.prefix), named!(args.suffix)] {
        let is_path = part.text.is_some_and(|text| text.contains('/'));
        ensure!(
            !is_path || !call.release().tempfile_refuses_paths_in_name(),
            "{} must be a valid file name component, with no slash",
            part.name
        );
    }
    let name = format!(
        "{}{}{}",
        args.prefix,
        random_hex()?.get(..8).unwrap_or_default(),
        args.suffix.or_empty()
    );
    let found = call
        .apply(call.file_script(MAKE).args([args.path.or_empty(), &name, args.state.as_str()]))
        .await?;
    let path = muster_inventory::text_from(found.bytes("path").unwrap_or_default());
    Ok(Reply::new(true).with_all(PathInfo::read(&path, &found)?.summary()).with("path", path))
}
