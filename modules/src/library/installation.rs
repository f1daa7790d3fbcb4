//! The controller's ansible-core, if it has one.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use muster_inventory::python_candidates;

/// Python code that prints the interpreter's path, the folder of `ansible`, and `sys.path`. It
/// imports nothing from the current folder, and nothing of Ansible's.
const PRINT_PATHS: &str = "import sys; sys.path[:] = filter(None, sys.path); import importlib.util
print(sys.executable, *importlib.util.find_spec('ansible').submodule_search_locations[:1], *sys.path, sep='\\n')";

pub(crate) struct Installation {
    pub python: String,
    /// The folder of the Python package `ansible`.
    pub core: PathBuf,
    /// Where that Python's packages are, collections among them.
    pub packages: Vec<PathBuf>,
}

impl Installation {
    pub fn find() -> Option<Self> {
        python_candidates().iter().find_map(|python| Self::from_python(python))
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
