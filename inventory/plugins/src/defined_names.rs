//! Which filters or tests a file defines, as far as its text tells. With that, a template that uses
//! only built-in ones starts no Python.

use std::collections::HashSet;

use muster_values::regex::{self, Flags};

use crate::{Kind, Plugin};

/// Matches the name in `{'name': f}` and `all['name'] = f`.
const QUOTED_KEY: &str = r#"['"](\w+)['"]\s*(?::|\]\s*=)"#;
/// Matches the name in `dict(name=f)`.
const KEYWORD_ARGUMENT: &str = r"[(,]\s*(\w+)\s*=[^=]";
/// Matches the body of a method that only returns a dictionary whose keys are written out.
const LITERAL_RETURN: &str = r#"(?x) \A \s* (?: ("""|''') [\s\S]*? \1 \s* )? return \s* (?:
      \{ (?: \s* ['"]\w+['"] \s* : \s* [\w.]+ \s* ,? )* \s* \}
    | dict\( (?: \s* \w+ \s* = \s* [\w.]+ \s* ,? )* \s* \)
    ) \s* \z"#;

pub(crate) struct DefinedNames {
    /// It may hold names that the file does not define.
    pub likely: HashSet<String>,
    /// Whether the file defines no other name.
    pub is_complete: bool,
}

impl DefinedNames {
    pub fn of(file: &Plugin) -> Self {
        match file.kind {
            Kind::Filter | Kind::Test => Self::in_source(&file.source(), file.kind),
            _ => Self { likely: [file.name.clone()].into(), is_complete: true },
        }
    }

    fn in_source(source: &str, kind: Kind) -> Self {
        let body = method_body(source, &format!("def {}s(", kind.name()));
        let mut likely = names_in(&body, QUOTED_KEY);
        likely.extend(names_in(&body, KEYWORD_ARGUMENT));
        if likely.is_empty() {
            likely = names_in(source, QUOTED_KEY);
        }
        let pattern = regex::compile(LITERAL_RETURN, Flags::default());
        let is_complete = pattern.is_ok_and(|pattern| pattern.is_match(&body).unwrap_or(false));
        Self { likely, is_complete }
    }
}

fn method_body(source: &str, heading: &str) -> String {
    let indent = |line: &str| line.len() - line.trim_start().len();
    let mut lines = source.lines().skip_while(|line| !line.trim_start().starts_with(heading));
    let Some(first) = lines.next() else { return String::new() };
    let code = lines.filter(|line| !line.trim().is_empty() && !line.trim_start().starts_with('#'));
    code.take_while(|line| indent(line) > indent(first)).collect::<Vec<_>>().join("\n")
}

fn names_in(code: &str, pattern: &str) -> HashSet<String> {
    let Ok(pattern) = regex::compile(pattern, Flags::default()) else { return HashSet::new() };
    let found = pattern.captures_iter(code).flatten();
    found.filter_map(|parts| Some(parts.get(1)?.as_str().to_owned())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_dictionary_that_is_written_out_is_complete() {
        for (body, names, is_complete) in [
            ("return {'a': a,\n     \"b\": self.b,\n    }", "a b", true),
            ("'''Mine.'''\n    # why\n    return dict(a=a, b=b)", "a b", true),
            ("return {'a': a, **more}", "a", false),
            ("return {f.__name__: f for f in ALL}", "", false),
            ("return other.filters()", "", false),
            ("found = {'a': a}\n    return found", "a", false),
        ] {
            let source = format!("class FilterModule:\n  def filters(self):\n    {body}\n");
            let found = DefinedNames::in_source(&source, Kind::Filter);
            assert_eq!(found.likely, names.split_whitespace().map(String::from).collect());
            assert_eq!(found.is_complete, is_complete, "{body}");
        }
    }
}
