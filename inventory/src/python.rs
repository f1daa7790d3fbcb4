//! Finds the controller's Python that Ansible would run under, without starting it.

use std::env;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use muster_values::paths::expand_path;

/// The environment variable that names the Python with ansible-core. If it is set but empty, no
/// Python is searched for.
pub const PYTHON_VARIABLE: &str = "MUSTER_ANSIBLE_PYTHON";

/// The Pythons that may have ansible-core, the likeliest first.
pub fn python_candidates() -> Vec<PathBuf> {
    if let Some(chosen) = env::var_os(PYTHON_VARIABLE) {
        return vec![expand_path(&chosen.to_string_lossy())];
    }
    // Look at `ansible-galaxy`, because `ansible-playbook` may be a link to muster and
    // `ansible-galaxy` never is.
    let ansible_pythons =
        on_path(Path::new("ansible-galaxy")).into_iter().filter_map(interpreter_of);
    ansible_pythons.chain(["python3".into()]).collect()
}

/// `ansible_playbook_python`, which is also the implicit localhost's interpreter.
pub fn playbook_python() -> String {
    let candidates = python_candidates().into_iter().chain(["python3".into()]);
    let found = candidates.flat_map(|python| on_path(&python)).next();
    found.map_or_else(|| "/usr/bin/python3".into(), |python| python.display().to_string())
}

/// The existing files that `program` may refer to. It is a path, or a bare name to look up in
/// `PATH`.
fn on_path(program: &Path) -> Vec<PathBuf> {
    let paths: Vec<_> = if program.components().count() > 1 {
        std::path::absolute(program).into_iter().collect()
    } else {
        let folders = env::var_os("PATH").unwrap_or_default();
        let folders = env::split_paths(&folders).filter(|folder| folder.is_absolute());
        folders.map(|folder| folder.join(program)).collect()
    };
    paths.into_iter().filter(|path| path.is_file()).collect()
}

/// Finds the Python that runs a script, from its `#!` line. If that Python's path is long or has
/// spaces, pip puts a shell on that line, and the Python is then in the script's folder.
fn interpreter_of(script: PathBuf) -> Option<PathBuf> {
    let mut start = Vec::new();
    File::open(&script).ok()?.take(256).read_to_end(&mut start).ok()?;
    let start = String::from_utf8_lossy(&start);
    let line = start.lines().next()?.strip_prefix("#!")?;
    let named = line.split_whitespace().find(|word| word.contains("python"));
    named.map(PathBuf::from).or_else(|| Some(script.canonicalize().ok()?.with_file_name("python3")))
}
