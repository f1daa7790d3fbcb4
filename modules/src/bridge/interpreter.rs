//! Which of the host's programs runs a module.

use anyhow::{Context, Result};
use muster_inventory::{Value, text_from};
use muster_plugins::{Installation, playbook_python};
use muster_tasks::Script;

use crate::Call;
use crate::program::split_words;

#[derive(Default)]
pub(crate) struct Interpreter {
    /// The programs to look for. The first that the host has is used. A binary module has none.
    candidates: Vec<String>,
    arguments: Vec<String>,
    /// The `NAME` of `ansible_NAME_interpreter`.
    name: String,
}

impl Interpreter {
    pub fn for_module(content: &[u8], call: &Call<'_>) -> Result<Self> {
        let line = text_from(content.split(|byte| *byte == b'\n').next().unwrap_or_default());
        let mut words = split_words(line.strip_prefix("#!").unwrap_or("python"))?;
        let name = words
            .first()
            .and_then(|path| path.rsplit('/').next())
            .context("the module's interpreter line is empty")?
            .to_owned();
        let chosen = match name.as_str() {
            "python" => configured_python(call)?,
            _ => call.task.host_vars.get(&format!("ansible_{name}_interpreter"))?,
        };
        if let Some(chosen) = chosen {
            words.splice(..1, split_words(&chosen)?);
        } else if name == "python" {
            let listed = call.task.host_vars.get("ansible_interpreter_python_fallback")?;
            let candidates = listed.unwrap_or_else(|| usual_pythons(call));
            return Ok(Self { candidates, arguments: words.split_off(1), name });
        }
        let arguments = words.split_off(words.len().min(1));
        Ok(Self { candidates: words, arguments, name })
    }

    pub fn candidates(&self) -> &[String] {
        &self.candidates
    }

    pub fn arguments(&self) -> &[String] {
        &self.arguments
    }

    /// Whether the operator left it to muster to find the host's Python.
    pub fn searches_for_python(call: &Call<'_>) -> Result<bool> {
        Ok(configured_python(call)?.is_none())
    }

    /// Makes `script` start with the interpreter's command line in `"$@"`. The script fails with
    /// advice if the host has none of the candidates.
    pub fn into_script(self, script: Script, module: &str) -> Script {
        let wanted = match &self.candidates[..] {
            [only] => only,
            _ => "Python 3",
        };
        let advice = format!(
            "the module {module} needs {wanted} on the host: install it there, or set \
             ansible_{}_interpreter",
            self.name
        );
        let script = script.using(include_str!("interpreter.sh")).var("_m_advice", advice);
        script.var("_m_candidates", self.candidates.join("\n")).args(self.arguments)
    }
}

/// The Python interpreters to look for, in the order of Ansible's own search.
fn usual_pythons(call: &Call<'_>) -> Vec<String> {
    let by_version = call.release().host_pythons().map(|minor| format!("python3.{minor}"));
    by_version.chain(["/usr/bin/python3", "python3"].map(String::from)).collect()
}

/// The Python that the operator configured for the host, or `None` if muster must search for one.
fn configured_python(call: &Call<'_>) -> Result<Option<String>> {
    let vars = call.task.host_vars;
    let library = call.task.library;
    let mut chosen = vars.get::<String>("ansible_python_interpreter")?;
    // The implicit localhost has the Python of ansible-core, and so the packages installed beside
    // it.
    if call.task.folder.is_some()
        && let Some(python) = chosen.as_mut().filter(|python| **python == playbook_python())
    {
        *python = muster_tasks::quote(Installation::get().map_or(&*python, |found| &found.python));
    }
    if chosen.is_none()
        && let Some(text) =
            library.config().text("defaults", "interpreter_python", &["ANSIBLE_PYTHON_INTERPRETER"])
    {
        chosen = Some(vars.render(&Value::from(text))?.to_string());
    }
    Ok(chosen.filter(|text| !text.trim().is_empty() && !text.starts_with("auto")))
}
