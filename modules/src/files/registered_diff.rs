//! The `diff` that `register` keeps, in the shape that each of Ansible's file modules gives it.

use muster_inventory::{Map, Value, map};

use super::look::Look;
use crate::reply::NOT_SHOWN;
use crate::{Call, Reply};

fn headers(name: &str) -> Map {
    map! { "before_header" => name, "after_header" => name }
}

/// For a module that edits. Both texts are empty unless diffs were asked for.
pub(super) fn of_edit(call: &Call<'_>, name: &str, before: &str, after: &str) -> Map {
    let shown = |text| if call.setting.diff { text } else { "" };
    let mut diff = map! { "before" => shown(before), "after" => shown(after) };
    diff.extend(headers(name));
    diff
}

/// For `copy` and `template`, which give no text that is large or binary.
pub(super) fn of_copy(path: &str, source: &str, before: Option<&str>, after: &str) -> Map {
    let side = |text: &str, key: &str, prefix: &str, name: &str| match text {
        NOT_SHOWN => map! { format!("{prefix}_binary") => 1 },
        _ => map! { format!("{key}_header") => name, key => text },
    };
    let mut diff =
        before.map_or_else(|| map! { "before" => "" }, |text| side(text, "before", "dst", path));
    diff.extend(side(after, "after", "src", source));
    diff
}

/// What differs in a file's state and attributes.
#[derive(Default)]
pub(super) struct States {
    pub before: Map,
    pub after: Map,
}

impl States {
    /// As `file` starts it.
    pub fn of_path(path: &str) -> Self {
        Self { before: map! { "path" => path }, after: map! { "path" => path } }
    }

    pub fn note(&mut self, name: &str, before: impl Into<Value>, after: impl Into<Value>) {
        let before = before.into();
        let after = after.into();
        if before != after {
            self.before.insert(name.into(), before);
            self.after.insert(name.into(), after);
        }
    }

    /// Notes the owner, group and mode that `reply` tells of, where they were others in `look`.
    pub fn note_attributes(&mut self, look: &Look, reply: &Reply) {
        let had = look.summary();
        for (name, key) in [("owner", "uid"), ("group", "gid"), ("mode", "mode")] {
            if let Some((before, after)) = had.get(key).zip(reply.values.get(key)) {
                self.note(name, before, after);
            }
        }
    }

    pub fn into_map(self) -> Map {
        if self.before.is_empty() {
            return Map::new();
        }
        map! { "before" => self.before, "after" => self.after }
    }

    /// The second item of `lineinfile`'s and `blockinfile`'s list.
    pub fn with_headers(self, path: &str) -> Map {
        let mut diff = self.into_map();
        diff.extend(headers(&format!("{path} (file attributes)")));
        diff
    }
}
