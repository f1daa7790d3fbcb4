//! Finds the names that a Python file may import. Extra names do no harm, because only names that
//! exist as files are used.

/// The absolute names of everything that `source` imports. `own_name` is the file's own module
/// name, which relative imports start from.
pub(super) fn in_source(source: &str, own_name: &str, is_package: bool) -> Vec<String> {
    let lines: Vec<_> =
        source.lines().map(|line| line.split('#').next().unwrap_or_default()).collect();
    let code = lines.join("\n").replace("\\\n", " ");
    let mut names = Vec::new();
    let mut rest = code.as_str();
    while let Some((before, after)) = rest.split_once("import") {
        rest = after;
        let statement = before.rsplit(['\n', ';', ':']).next().unwrap_or_default();
        let origin = match statement.split_whitespace().collect::<Vec<_>>()[..] {
            _ if !after.starts_with([' ', '\t', '(']) => continue,
            [] => None,
            ["from", origin] => Some(absolute(origin, own_name, is_package)),
            _ => continue,
        };
        let (listed, ends) = after
            .trim_start_matches([' ', '\t'])
            .strip_prefix('(')
            .map_or((after, ['\n', ';']), |inside| (inside, [')'; 2]));
        let listed = listed.split(ends).next().unwrap_or_default();
        rest = after.get(listed.len()..).unwrap_or_default();
        for name in listed.split(',').filter_map(|entry| entry.split_whitespace().next()) {
            let full_name = origin
                .as_ref()
                .map_or_else(|| name.to_owned(), |origin| format!("{origin}.{name}"));
            names.push(full_name);
        }
    }
    names
}

/// The package and the file name of each `EmbedManager.embed('package', 'file')` in `source`. Such
/// a file goes with the module, although nothing imports it.
pub(super) fn embedded_in(source: &str, own_name: &str, is_package: bool) -> Vec<(String, String)> {
    let calls = source.split(".embed(").skip(1);
    let read_arguments = |call: &str| {
        let mut literals = call.split(')').next()?.split(['\'', '"']).skip(1).step_by(2);
        let package = absolute(literals.next()?, own_name, is_package);
        Some((package, literals.next()?.to_owned()))
    };
    calls.filter_map(read_arguments).collect()
}

fn absolute(name: &str, own_name: &str, is_package: bool) -> String {
    let rest = name.trim_start_matches('.');
    let Some(levels_up) = (name.len() - rest.len()).checked_sub(1) else { return name.into() };
    let mut parts: Vec<_> = own_name.split('.').collect();
    parts.truncate(parts.len().saturating_sub(levels_up + usize::from(!is_package)));
    parts.extend(Some(rest).filter(|rest| !rest.is_empty()));
    parts.join(".")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_way_to_import_is_found() {
        let source = "import a.b as c, d\r\nfrom e import (\n  f,  # (why)\n  g as h,\n)\nfrom i import j, \\\n  k\n\
            try: from .l import m; import n\nfrom .. import o\n# import p\nimportant = __import__('q')\n";
        let found = in_source(source, "x.y.z", false);
        assert_eq!(found, ["a.b", "d", "e.f", "e.g", "i.j", "i.k", "x.y.l.m", "n", "x.o"]);
        assert_eq!(
            in_source("from . import a\nfrom ....b import *", "x.y", true),
            ["x.y.a", "b.*"]
        );
    }
}
