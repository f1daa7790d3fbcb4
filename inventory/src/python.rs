//! The Python on the controller that Ansible would run under, found without starting it.

use std::env;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use crate::config::expand_path;

/// Names the Python that has ansible-core. If it is empty, none is looked for.
pub const PYTHON_VARIABLE: &str = "MUSTER_ANSIBLE_PYTHON";

/// The Pythons that may have ansible-core, the likeliest first.
pub fn python_candidates() -> Vec<PathBuf> {
    if let Some(chosen) = env::var_os(PYTHON_VARIABLE) {
        return vec![expand_path(&chosen.to_string_lossy())];
    }
    // `ansible-playbook` may be a link to muster, and `ansible-galaxy` never is.
    let of_ansible = on_path(Path::new("ansible-galaxy")).into_iter().filter_map(python_of);
    of_ansible.chain(["python3".into()]).collect()
}

/// `ansible_playbook_python`, which is also the implicit localhost's interpreter.
pub fn playbook_python() -> String {
    let candidates = python_candidates().into_iter().chain(["python3".into()]);
    let found = candidates.flat_map(|python| on_path(&python)).next();
    found.map_or_else(|| "/usr/bin/python3".into(), |python| python.display().to_string())
}

/// The files that `program` names, which is a path or a bare name.
fn on_path(program: &Path) -> Vec<PathBuf> {
    let places: Vec<_> = if program.components().count() > 1 {
        std::path::absolute(program).into_iter().collect()
    } else {
        let folders = env::var_os("PATH").unwrap_or_default();
        let folders = env::split_paths(&folders).filter(|folder| folder.is_absolute());
        folders.map(|folder| folder.join(program)).collect()
    };
    places.into_iter().filter(|place| place.is_file()).collect()
}

/// The Python that runs a script. Where its path is long or has spaces, pip has a shell start it,
/// and then it lies beside the script.
fn python_of(script: PathBuf) -> Option<PathBuf> {
    let mut start = Vec::new();
    File::open(&script).ok()?.take(256).read_to_end(&mut start).ok()?;
    let start = String::from_utf8_lossy(&start);
    let line = start.lines().next()?.strip_prefix("#!")?;
    let named = line.split_whitespace().find(|word| word.contains("python"));
    named.map(PathBuf::from).or_else(|| Some(script.canonicalize().ok()?.with_file_name("python3")))
}
