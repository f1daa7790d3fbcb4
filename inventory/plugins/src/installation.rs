//! The controller's ansible-core, if it has one, and the Python that it runs under.

use std::env;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use muster_values::paths::expand_path;

/// The environment variable that names the Python with ansible-core. If it is set but empty, no
/// Python is searched for.
pub const PYTHON_VARIABLE: &str = "MUSTER_ANSIBLE_PYTHON";

/// Python code that prints the interpreter's path, the folder of `ansible`, and `sys.path`. It
/// imports nothing from the current folder, and nothing of Ansible's.
const PRINT_PATHS: &str = "import sys; sys.path[:] = filter(None, sys.path); import importlib.util
print(sys.executable, *importlib.util.find_spec('ansible').submodule_search_locations[:1], *sys.path, sep='\\n')";

pub struct Installation {
    pub python: String,
    /// The folder of the Python package `ansible`.
    pub core: PathBuf,
    /// Where that Python's packages are, collections among them.
    pub packages: Vec<PathBuf>,
}

impl Installation {
    /// Searches once for each process.
    pub fn get() -> Option<&'static Self> {
        static FOUND: LazyLock<Option<Installation>> = LazyLock::new(|| {
            python_candidates().iter().find_map(|python| Installation::from_python(python))
        });
        // A fuzzer's input must not get to run Python.
        if cfg!(fuzzing) { None } else { FOUND.as_ref() }
    }

    fn from_python(python: &Path) -> Option<Self> {
        let output =
            Command::new(python).args(["-c", PRINT_PATHS]).stdin(Stdio::null()).output().ok()?;
        let stdout = String::from_utf8(output.stdout).ok()?;
        let mut lines = stdout.lines();
        let python = lines.next()?.to_owned();
        let core = PathBuf::from(lines.next()?);
        let is_core = core.join("module_utils/basic.py").is_file();
        is_core.then(|| Self { python, core, packages: lines.map(PathBuf::from).collect() })
    }
}

/// What to install on a controller that lacks ansible-core, with the command.
pub fn install_advice() -> String {
    match env::var_os(PYTHON_VARIABLE) {
        Some(_) => format!(
            "ansible-core for the Python that {PYTHON_VARIABLE} names (pip install ansible-core)"
        ),
        None => "ansible-core on this machine (pip install ansible-core)".into(),
    }
}

/// The Pythons that may have ansible-core, the likeliest first.
fn python_candidates() -> Vec<PathBuf> {
    if let Some(chosen) = env::var_os(PYTHON_VARIABLE) {
        return vec![expand_path(&chosen.to_string_lossy())];
    }
    // `ansible-galaxy` may be a link to muster, which names no Python. `ansible-doc` never is one.
    let scripts = ["ansible-galaxy", "ansible-doc"].map(|name| on_path(Path::new(name)));
    scripts.into_iter().flatten().filter_map(interpreter_of).chain(["python3".into()]).collect()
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
