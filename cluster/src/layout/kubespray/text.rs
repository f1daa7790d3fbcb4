//! Files that are lines or statements, and not documents.

use std::collections::BTreeSet;

use muster_tasks::modules::{File, ended};

/// A part of someone else's file, between the marks that kubespray gives it.
pub(super) struct Block(pub &'static str);

impl Block {
    /// What comes before the block, its lines, and what comes after.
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

    /// `text` with `lines` in the block. A new block goes `first`, or else last.
    pub fn put(&self, text: &str, lines: &str, first: bool) -> String {
        let whole = ended(text);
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

/// What `present` lacks and what it has too much of, whatever its order and spacing.
pub(super) fn statement_differences(present: &str, wanted: &str) -> Option<String> {
    const SHOWN: usize = 6;
    let present = statements(present);
    let wanted = statements(wanted);
    let lacking = wanted.difference(&present).map(|statement| format!("it lacks '{statement}'"));
    let extra = present.difference(&wanted).map(|statement| format!("it has '{statement}'"));
    Some(lacking.chain(extra).take(SHOWN).collect::<Vec<_>>().join("; "))
        .filter(|all| !all.is_empty())
}

/// `compared` is how a joined node's file differs, if it has one to compare.
pub(super) fn if_due(file: File<'_>, compared: Option<Option<String>>) -> Option<File<'_>> {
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
