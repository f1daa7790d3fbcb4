//! Files that are edited and compared as lines or statements, and not parsed into documents.

use std::collections::BTreeSet;

use muster_tasks::modules::{File, with_final_newline};

/// A part of a shared file, between the marker lines that kubespray uses.
pub(super) struct Block(pub &'static str);

impl Block {
    /// Returns the text before the block, the block's lines, and the text after it.
    pub fn split<'a>(&self, text: &'a str) -> Option<(&'a str, &'a str, &'a str)> {
        let (before, rest) = text.split_once(&format!("# {} BEGIN\n", self.0))?;
        let (inside, after) = rest.split_once(&format!("# {} END", self.0))?;
        Some((before, inside, after.strip_prefix('\n').unwrap_or(after)))
    }

    pub fn inside<'a>(&self, text: &'a str) -> Option<&'a str> {
        Some(self.split(text)?.1)
    }

    pub fn without(&self, text: &str) -> String {
        self.split(text)
            .map_or_else(|| text.to_owned(), |(before, _, after)| format!("{before}{after}"))
    }

    /// Returns `text` with `lines` in the block. A new block goes at the start if `first` is true,
    /// and otherwise at the end.
    pub fn put(&self, text: &str, lines: &str, first: bool) -> String {
        let whole = with_final_newline(text);
        let (before, _, after) =
            self.split(text).unwrap_or(if first { ("", "", text) } else { (&whole, "", "") });
        format!("{before}# {0} BEGIN\n{lines}# {0} END\n{after}", self.0)
    }
}

fn statements(text: &str) -> BTreeSet<String> {
    let code = text.lines().filter(|line| !line.trim_start().starts_with('#'));
    let words = |statement: &str| statement.split_whitespace().collect::<Vec<_>>().join(" ");
    code.flat_map(|line| line.split([';', '{', '}']))
        .map(words)
        .filter(|words| !words.is_empty())
        .collect()
}

/// Describes the statements that are missing from `present` or extra in it, ignoring order and
/// spacing.
pub(super) fn statement_differences(present: &str, wanted: &str) -> Option<String> {
    const SHOWN: usize = 6;
    let present = statements(present);
    let wanted = statements(wanted);
    let lacking = wanted.difference(&present).map(|statement| format!("it lacks '{statement}'"));
    let extra = present.difference(&wanted).map(|statement| format!("it has '{statement}'"));
    Some(lacking.chain(extra).take(SHOWN).collect::<Vec<_>>().join("; "))
        .filter(|description| !description.is_empty())
}

/// Returns `file` unless it is known to be up to date. `compared` is `None` if there is no joined
/// node's file to compare with, and otherwise holds the differences, if any.
pub(super) fn if_changed(file: File<'_>, compared: Option<Option<String>>) -> Option<File<'_>> {
    match compared {
        Some(differences) => differences.map(|reason| file.because(reason)),
        None => Some(file),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_block_is_added_once_and_then_replaced_in_place() {
        let block = Block("mine");
        let added = block.put("theirs", "a\n", false);
        assert_eq!(added, "theirs\n# mine BEGIN\na\n# mine END\n");
        assert_eq!(
            block.put(&(added + "more\n"), "b\n", true),
            "theirs\n# mine BEGIN\nb\n# mine END\nmore\n"
        );
    }

    #[test]
    fn statements_differ_only_by_their_words() {
        assert_eq!(statement_differences("a {\n  b   1;\n c;}", "# note\na { c; b 1; }"), None);
        assert_eq!(
            statement_differences("server a;", "server b;").unwrap(),
            "it lacks 'server b'; it has 'server a'"
        );
    }
}
