//! The controller's ansible-core, if it has one.

use std::env;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use muster_inventory::expand_path;

/// Names the Python that has ansible-core. If it is empty, none is looked for.
pub(super) const CHOSEN: &str = "MUSTER_ANSIBLE_PYTHON";

/// It imports nothing from the current folder, and nothing of Ansible's.
const QUESTION: &str = "import sys; sys.path[:] = filter(None, sys.path); import importlib.util
print(sys.executable, *importlib.util.find_spec('ansible').submodule_search_locations[:1], *sys.path, sep='\\n')";

pub(crate) struct Installation {
    pub python: String,
    /// The package `ansible`.
    pub core: PathBuf,
    /// Where that Python's packages are, collections among them.
    pub packages: Vec<PathBuf>,
}

impl Installation {
    pub fn find() -> Option<Self> {
        if let Some(chosen) = env::var_os(CHOSEN) {
            return Self::of(&expand_path(&chosen.to_string_lossy()));
        }
        // `ansible-playbook` may be a link to muster, and `ansible-galaxy` never is.
        let folders = env::var_os("PATH").unwrap_or_default();
        let named = env::split_paths(&folders)
            .filter(|folder| folder.is_absolute())
            .filter_map(|folder| python_of(&folder.join("ansible-galaxy")));
        named.chain(["python3".into()]).find_map(|python| Self::of(&python))
    }

    fn of(python: &Path) -> Option<Self> {
        let output =
            Command::new(python).args(["-c", QUESTION]).stdin(Stdio::null()).output().ok()?;
        let said = String::from_utf8(output.stdout).ok()?;
        let mut lines = said.lines();
        let (python, core) = (lines.next()?.to_owned(), PathBuf::from(lines.next()?));
        let is_core = core.join("module_utils/basic.py").is_file();
        is_core.then(|| Self { python, core, packages: lines.map(PathBuf::from).collect() })
    }
}

/// The Python that runs a script. Where its path is long or has spaces, pip has a shell start it,
/// and then it lies beside the script.
fn python_of(script: &Path) -> Option<PathBuf> {
    let mut start = Vec::new();
    File::open(script).ok()?.take(256).read_to_end(&mut start).ok()?;
    let start = String::from_utf8_lossy(&start);
    let line = start.lines().next()?.strip_prefix("#!")?;
    let named = line.split_whitespace().find(|word| word.contains("python"));
    named.map(PathBuf::from).or_else(|| Some(script.canonicalize().ok()?.with_file_name("python3")))
}
