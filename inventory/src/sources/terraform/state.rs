//! A state of Terraform or OpenTofu, and the ways to get one.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use muster_values::text::{decode, has_tags};
use muster_values::{Map, Value};

const VERSION: i64 = 4;

/// One instance of a resource.
pub(crate) struct Instance {
    pub kind: String,
    pub name: String,
    /// The provider's namespace and type, such as `hashicorp/aws`.
    pub provider: String,
    pub is_in_module: bool,
    pub attributes: Map,
}

impl Instance {
    /// An attribute, or null.
    pub fn get(&self, name: &str) -> &Value {
        self.attributes.get(name).unwrap_or(&Value::Null)
    }

    /// The attributes of a machine come from its cloud, so tags in them are no templates.
    pub fn into_data(self) -> Result<Self> {
        let attributes = Value::from(self.attributes).map_leaves(&mut |leaf| match leaf {
            Value::Str(text) if has_tags(text) => Ok(Value::Unsafe(text.clone())),
            other => Ok(other.clone()),
        })?;
        Ok(Self { attributes: attributes.as_map().cloned().unwrap_or_default(), ..self })
    }
}

/// The last two parts of a provider's address. The registry is left out, since OpenTofu has its own.
pub(super) fn short_provider(address: &str) -> String {
    let inner = address.split('"').nth(1).unwrap_or(address);
    let start = inner.rmatch_indices('/').nth(1).map_or(0, |(slash, _)| slash + 1);
    inner[start..].to_owned()
}

pub(crate) fn parse(text: &str) -> Result<Vec<Instance>> {
    ensure!(!text.trim().is_empty(), "there is no state; has it been applied?");
    let state = Value::parse_json(text).context("it is no Terraform state")?;
    ensure!(
        state.get("encrypted_data").is_none(),
        "the state is encrypted; have OpenTofu read it, through project_path of \
         cloud.terraform.terraform_provider"
    );
    match state.get("version").and_then(Value::as_int) {
        Some(VERSION) => {}
        Some(other) => bail!("the state has version {other}, and muster reads version {VERSION}"),
        None => bail!("it is no Terraform state: it has no version"),
    }
    let list = |parent: &Value, name: &str| {
        parent.get(name).map(Value::one_or_many).unwrap_or_default().to_vec()
    };
    let mut instances = Vec::new();
    for resource in list(&state, "resources") {
        let text = |name: &str| resource.get(name).map(Value::to_string).unwrap_or_default();
        // A deposed instance has been replaced, and only waits to be destroyed.
        for instance in
            list(&resource, "instances").iter().filter(|one| one.get("deposed").is_none())
        {
            instances.push(Instance {
                kind: text("type"),
                name: text("name"),
                provider: short_provider(&text("provider")),
                is_in_module: resource.get("module").is_some(),
                attributes: instance
                    .get("attributes")
                    .and_then(Value::as_map)
                    .cloned()
                    .unwrap_or_default(),
            });
        }
    }
    Ok(instances)
}

/// The program `terraform` or `tofu`.
pub(super) struct Program(PathBuf);

impl Program {
    pub fn find(chosen: Option<String>) -> Result<Self> {
        if let Some(path) = chosen {
            let is_path = path.contains('/');
            return Ok(Self(if is_path { std::path::absolute(path)? } else { path.into() }));
        }
        let folders = std::env::var_os("PATH").unwrap_or_default();
        let in_folders =
            |name| std::env::split_paths(&folders).map(move |folder| folder.join(name));
        let found =
            ["terraform", "tofu"].into_iter().flat_map(in_folders).find(|path| path.is_file());
        found
            .map(Self)
            .context("neither terraform nor tofu is on PATH; install one, or set binary_path")
    }

    pub fn pull_state(&self, project: &Path) -> Result<Vec<Instance>> {
        parse(&self.run(project, &["state", "pull", "-no-color"])?)
    }

    pub fn run(&self, project: &Path, arguments: &[&str]) -> Result<String> {
        ensure!(project.is_dir(), "{} is not a folder", project.display());
        let name = format!("{} {}", self.0.display(), arguments.first().unwrap_or(&""));
        let output = Command::new(&self.0)
            .args(arguments)
            .current_dir(project)
            .stdin(Stdio::null())
            .output()
            .with_context(|| format!("cannot run {}", self.0.display()))?;
        let errors = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "`{name}` failed: {}", errors.trim());
        decode(&output.stdout, &name)
    }
}
