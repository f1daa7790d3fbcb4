//! A folder's owner and mode.

use anyhow::Result;

use crate::{Fields, Module, Plan, Script};

/// A folder with an owner and a mode. Its contents are left as they are.
pub struct Directory {
    path: String,
    owner: String,
    mode: u32,
}

impl Directory {
    pub fn new(path: impl Into<String>, owner: &str, mode: u32) -> Self {
        Self { path: path.into(), owner: owner.to_owned(), mode }
    }
}

impl Module for Directory {
    fn probe(&self) -> Script {
        Script::new(
            r#"[ -e "$FOLDER" ] || exit 0
            [ -d "$FOLDER" ] || fail "$FOLDER is not a folder"
            field state; stat -L -c '%U %a' "$FOLDER""#,
        )
        .var("FOLDER", &self.path)
    }

    fn plan(&self, found: &Fields) -> Result<Option<Plan>> {
        let Self { path, owner, mode } = self;
        let apply = Script::new(
            r#"mkdir -p "$FOLDER" && chown -- "$OWNER" "$FOLDER" && chmod "$MODE" "$FOLDER""#,
        )
        .var("FOLDER", path)
        .var("OWNER", owner)
        .var("MODE", format!("{mode:05o}"));
        let summary = format!("make {path} a folder of {owner}'s, mode {mode:04o}");
        let is_right = found.text("state") == format!("{owner} {mode:o}");
        Ok((!is_right).then(|| Plan::new(vec![summary], apply)))
    }
}
