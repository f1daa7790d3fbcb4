//! Every variable of muster's and of kubespray 2.24 to 2.31, and what muster does about it.
//!
//! `variables.tsv` has a line for each, sorted by name, and its columns are the fields of
//! [`Variable`]. `scripts/kubespray_variables.py` lists the names that a new release adds.

use std::sync::LazyLock;

use anyhow::Result;
use indexmap::IndexMap;
use muster_inventory::HostVars;

use super::variables::Read;

const TABLE: &str = include_str!("variables.tsv");

/// The variable that lists the names that muster is to leave alone.
pub(super) const OWN_VARIABLES: &str = "muster_own_variables";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    /// muster reads it. This includes Ansible's common connection variables.
    Read,
    /// A worker ends up the same without it, or it matters only with a variable that is refused.
    NoEffect,
    /// It would change a worker, and muster does not implement that change.
    Unimplemented,
}

/// The clusters in which a variable keeps a worker from joining.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum RefusedIn {
    /// None, as far as this table goes. `refuse_unsupported` stops the whole run for a few.
    Nowhere,
    Any,
    Kubespray,
    /// Every cluster that kubespray did not build.
    Kubeadm,
}

pub(super) struct Variable {
    pub name: &'static str,
    pub kind: Kind,
    pub refused_in: RefusedIn,
    /// The values that are not refused, such as kubespray's defaults. They may hold templates.
    pub accepted: Vec<serde_json::Value>,
    /// A Jinja expression that is true if the variable applies to a host. `None` if it always does.
    pub condition: Option<&'static str>,
    /// The variable that does the same job under muster.
    pub alternative: Option<&'static str>,
}

impl Variable {
    fn parse(line: &'static str) -> Option<Self> {
        let mut fields = line.split('\t');
        let mut next_field = || fields.next().filter(|field| !field.is_empty());
        Some(Self {
            name: next_field()?,
            kind: match next_field()? {
                "read" => Kind::Read,
                "no_effect" => Kind::NoEffect,
                "unimplemented" => Kind::Unimplemented,
                _ => return None,
            },
            refused_in: match next_field() {
                None => RefusedIn::Nowhere,
                Some("any") => RefusedIn::Any,
                Some("kubespray") => RefusedIn::Kubespray,
                Some("kubeadm") => RefusedIn::Kubeadm,
                Some(_) => return None,
            },
            accepted: serde_json::from_str(next_field().unwrap_or("[]")).ok()?,
            condition: next_field(),
            alternative: next_field(),
        })
    }
}

/// The table's variables, by name.
pub(super) fn known_variables() -> &'static IndexMap<&'static str, Variable> {
    static VARIABLES: LazyLock<IndexMap<&'static str, Variable>> = LazyLock::new(|| {
        let variables = TABLE.lines().skip(1).filter_map(Variable::parse);
        variables.map(|variable| (variable.name, variable)).collect()
    });
    &VARIABLES
}

/// The names that the inventory or `-e` set for a host, except those that it declares as its own.
pub(super) fn names_to_check(vars: &HostVars) -> Result<Vec<String>> {
    let own_names: Vec<String> = vars.or_default(OWN_VARIABLES)?;
    let mut names = vars.names();
    names.retain(|name| !own_names.contains(name));
    Ok(names)
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::path::{Path, PathBuf};

    use super::*;

    #[test]
    fn every_line_of_the_table_is_another_variable_in_order() {
        assert_eq!(known_variables().len(), TABLE.lines().count() - 1);
        assert!(known_variables().keys().is_sorted());
    }

    #[test]
    fn an_alternative_is_a_variable_that_muster_reads() {
        for name in known_variables().values().filter_map(|variable| variable.alternative) {
            assert_eq!(known_variables()[name].kind, Kind::Read, "{name}");
        }
    }

    fn rust_files(folder: &Path) -> Vec<PathBuf> {
        let mut files = Vec::new();
        for entry in fs::read_dir(folder).unwrap() {
            let path = entry.unwrap().path();
            if path.file_stem().is_some_and(|stem| stem == "tests" || stem == "testing") {
                continue;
            }
            if path.is_dir() {
                files.extend(rust_files(&path));
            } else if path.extension().is_some_and(|extension| extension == "rs") {
                files.push(path);
            }
        }
        files
    }

    /// Returns the names in calls such as `vars.required::<bool>("name")`, outside tests.
    fn names_read_in(source: &str) -> Vec<String> {
        const METHODS: [&str; 6] =
            ["get", "required", "or_default", "filled", "parsed", "absolute_path"];
        let code = source.split("#[cfg(test)]\nmod tests {").next().unwrap();
        let code: String = code.split_whitespace().collect();
        let name_in = |call: &str| {
            let (callee, arguments) = call.split_once('(')?;
            let method = callee.split("::").next()?;
            let (name, _) = arguments.strip_prefix('"')?.split_once('"')?;
            METHODS.contains(&method).then(|| name.to_owned())
        };
        code.split("vars.").skip(1).filter_map(name_in).collect()
    }

    /// This does not see a name that is built with `format!` or taken from a list.
    #[test]
    fn a_variable_that_the_code_reads_by_name_is_marked_as_read() {
        let manifest_folder = Path::new(env!("CARGO_MANIFEST_DIR"));
        let folders = ["src", "../src"].map(|folder| manifest_folder.join(folder));
        let files = folders.iter().flat_map(|folder| rust_files(folder));
        let names: Vec<_> =
            files.flat_map(|file| names_read_in(&fs::read_to_string(file).unwrap())).collect();
        assert!(names.iter().any(|name| name == "bin_dir"));
        for name in names {
            let kind = known_variables().get(name.as_str()).map(|variable| variable.kind);
            assert_eq!(kind, Some(Kind::Read), "{name} in variables.tsv");
        }
    }
}
