//! The `diff` that `register` keeps, in the shape that each of Ansible's file modules gives it.

use muster_inventory::{Map, Value, map};

use super::path_info::PathInfo;
use crate::reply::NOT_SHOWN;
use crate::{Call, Reply};

fn headers(name: &str) -> Map {
    map! { "before_header" => name, "after_header" => name }
}

/// The diff of a module that edits a file. Both texts are empty unless diffs were asked for.
pub(super) fn for_edit(call: &Call<'_>, name: &str, before: &str, after: &str) -> Map {
    let shown = |text| if call.task.diff { text } else { "" };
    let mut diff = map! { "before" => shown(before), "after" => shown(after) };
    diff.extend(headers(name));
    diff
}

/// The diff of `copy` and `template`, which leave out text that is large or binary.
pub(super) fn for_copy(path: &str, source: &str, before: Option<&str>, after: &str) -> Map {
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
pub(super) struct StateDiff {
    pub before: Map,
    pub after: Map,
}

impl StateDiff {
    /// Whether the result of `file` has its `diff`.
    pub fn is_returned(call: &Call<'_>) -> bool {
        call.task.diff || !call.release().file_returns_diff_only_if_asked()
    }

    /// Whether that `diff` is worth a query of the host.
    pub fn is_read(call: &Call<'_>) -> bool {
        Self::is_returned(call) && call.task.is_result_read
    }

    /// Starts a diff that has `path` on both sides, as the `file` module does.
    pub fn for_path(path: &str) -> Self {
        Self { before: map! { "path" => path }, after: map! { "path" => path } }
    }

    pub fn record(&mut self, name: &str, before: impl Into<Value>, after: impl Into<Value>) {
        let before = before.into();
        let after = after.into();
        if before != after {
            self.before.insert(name.into(), before);
            self.after.insert(name.into(), after);
        }
    }

    /// Records the owner, group and mode in `reply`, where they differ from those in `info`.
    pub fn record_attributes(&mut self, info: &PathInfo, reply: &Reply) {
        let old = info.summary();
        for (name, key) in [("owner", "uid"), ("group", "gid"), ("mode", "mode")] {
            if let Some((before, after)) = old.get(key).zip(reply.values.get(key)) {
                self.record(name, before, after);
            }
        }
    }

    pub fn into_map(self) -> Map {
        if self.before.is_empty() {
            return Map::new();
        }
        map! { "before" => self.before, "after" => self.after }
    }

    /// The attributes' diff with its headers, which is the second item of the `diff` list of
    /// `lineinfile` and `blockinfile`.
    pub fn with_headers(self, path: &str) -> Map {
        let mut diff = self.into_map();
        diff.extend(headers(&format!("{path} (file attributes)")));
        diff
    }
}
