//! The options of the `junit` callback, which come only from the environment.

use std::env;
use std::path::{Path, PathBuf};

use muster_inventory::{absolute, expand_path};

pub struct Options {
    pub folder: PathBuf,
    pub fails_on_change: bool,
    pub fails_on_ignore: bool,
    pub includes_setup: bool,
    pub shows_arguments: bool,
    /// A task whose name starts otherwise is a test case only if it fails.
    pub prefix: String,
    has_class_for_each_file: bool,
    relative_to: Option<PathBuf>,
    out_of_tree_prefix: Option<String>,
}

impl Options {
    pub fn from_environment() -> Self {
        let is =
            |name, word: &str| env::var(name).is_ok_and(|text| text.eq_ignore_ascii_case(word));
        let is_set = |name| env::var_os(name).is_some();
        let folder = env::var_os("JUNIT_OUTPUT_DIR").map(PathBuf::from);
        let base = env::var_os("JUNIT_TASK_RELATIVE_PATH").filter(|base| !base.is_empty());
        Self {
            folder: folder.unwrap_or_else(|| expand_path("~/.ansible.log")),
            fails_on_change: is("JUNIT_FAIL_ON_CHANGE", "true"),
            fails_on_ignore: is("JUNIT_FAIL_ON_IGNORE", "true"),
            includes_setup: !is("JUNIT_INCLUDE_SETUP_TASKS_IN_REPORT", "false"),
            shows_arguments: !is_set("JUNIT_HIDE_TASK_ARGUMENTS")
                || is("JUNIT_HIDE_TASK_ARGUMENTS", "false"),
            prefix: env::var("JUNIT_TEST_CASE_PREFIX").unwrap_or_default(),
            has_class_for_each_file: is("JUNIT_TASK_CLASS", "true"),
            relative_to: base.and_then(|base| absolute(Path::new(&base)).ok()),
            out_of_tree_prefix: env::var("JUNIT_REPLACE_OUT_OF_TREE_PATH").ok(),
        }
    }

    /// The class of a task at `place`, which is a file and a line.
    pub fn class_of(&self, place: &str) -> String {
        let mut class = match &self.relative_to {
            Some(base) => relative(Path::new(place), base).display().to_string(),
            None => place.to_owned(),
        };
        if let Some(prefix) = self.out_of_tree_prefix.as_ref().filter(|_| class.starts_with("../"))
        {
            class = format!("{prefix}{}", class.rsplit('/').next().unwrap_or_default());
        }
        match class.rsplit_once(".yml:") {
            Some((file, _)) if self.has_class_for_each_file => file.to_owned(),
            _ => class,
        }
    }
}

fn relative(path: &Path, base: &Path) -> PathBuf {
    let below = |(steps_up, folder): (usize, &Path)| {
        let rest = path.strip_prefix(folder).ok()?;
        Some(Path::new(&"../".repeat(steps_up)).join(rest))
    };
    base.ancestors().enumerate().find_map(below).unwrap_or_else(|| path.into())
}
