//! Changing containerd's files, with a rollback if it does not work with the new ones.

use anyhow::{Context, Result, anyhow, bail};
use muster_tasks::modules::Service;
use muster_tasks::{Changes, Module, Permit, Script, Target, Unreachable};
use serde_json::Value;

use super::format::{migrated, settings_of};
use crate::layout::Document;

/// The string settings that containerd's dump prints unchanged, so that they can be compared.
const VERBATIM_SETTINGS: [&str; 5] = ["root", "state", "snapshotter", "sandbox", "config_path"];

pub struct CheckedRestart {
    /// containerd's path, or its name if it is on the search path.
    pub binary: String,
    pub search_path: String,
    pub config: String,
    /// Every file that the change may write.
    pub files: Vec<String>,
    /// The settings that must be in effect, with the paths of format 3.
    pub wanted: Document,
    /// Whether containerd must run after a failure, even if it did not before.
    pub must_run: bool,
}

impl CheckedRestart {
    /// Converges `modules`, has containerd check the result, and converges `service`. On a failure
    /// it restores the old files.
    pub async fn apply(
        &self,
        target: &Target,
        permit: Permit,
        modules: &[&dyn Module],
        service: &Service,
    ) -> Result<Changes> {
        if target.differences(&[modules, &[service]].concat()).await?.is_empty() {
            return Ok(Changes::default());
        }
        let was_active = target.write(permit, self.script(r#"save "$@""#)).await?.has("active");
        let must_run = was_active || self.must_run;
        let mut changes = match self.write_and_check(target, modules).await {
            Ok(changes) => changes,
            Err(error) => {
                let action = if must_run { "start" } else { "" };
                return Err(self.roll_back(target, permit, action, error).await);
            }
        };
        let restart = async {
            let inputs_changed = service.inputs_changed || !changes.is_empty();
            changes.append(target.converge(&Service { inputs_changed, ..service.clone() }).await?);
            target.write(permit, self.script("confirm")).await
        };
        if let Err(error) = restart.await {
            let action = if must_run { "restart" } else { "stop" };
            return Err(self.roll_back(target, permit, action, error).await);
        }
        Ok(changes)
    }

    fn script(&self, call: &'static str) -> Script {
        Script::new(call)
            .using(include_str!("restart.sh"))
            .var("PATH", &self.search_path)
            .var("BINARY", &self.binary)
            .var("CONFIG", &self.config)
            .args(&self.files)
    }

    async fn write_and_check(&self, target: &Target, modules: &[&dyn Module]) -> Result<Changes> {
        let changes = target.converge_all(modules).await?;
        let dump = target.read(self.script("dump")).await;
        let dump = dump.context("containerd refuses the new configuration")?;
        compare(&self.wanted, &dump.text("dump"))?;
        Ok(changes)
    }

    /// Restores the old files. Returns `cause`, extended with the state that the host is left in.
    async fn roll_back(
        &self,
        target: &Target,
        permit: Permit,
        action: &str,
        cause: anyhow::Error,
    ) -> anyhow::Error {
        if cause.is::<Unreachable>() {
            return cause;
        }
        match target.write(permit, self.script(r#"roll_back "$@""#).var("ACTION", action)).await {
            Ok(_) => anyhow!("{cause:#}; containerd's old files are back"),
            Err(error) => anyhow!("{cause:#}; going back to the old files failed too: {error:#}"),
        }
    }
}

/// Fails if `dump`, containerd's own reading of its files, contradicts `wanted`. A key that is
/// missing from the dump is accepted, because containerd leaves out keys that it does not know.
fn compare(wanted: &Document, dump: &str) -> Result<()> {
    // Some releases print keys that are not valid TOML. They have still accepted the files, so such
    // a dump is treated as empty.
    let dump: Value = toml_edit::de::from_str(dump).unwrap_or_default();
    let effective = migrated(settings_of(&dump));
    for (path, value) in &wanted.0 {
        let is_verbatim = path.last().is_some_and(|key| VERBATIM_SETTINGS.contains(&key.as_str()));
        match effective.0.get(path) {
            Some(found) if found != value && (found.is_boolean() || is_verbatim) => bail!(
                "containerd reads {} as {found}, where {value} is wanted; see the files that it \
                 imports",
                path.join(".")
            ),
            _ => {}
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::format::{CRI, IMAGES};
    use super::*;

    #[test]
    fn the_error_names_a_value_that_containerd_reads_differently() {
        let wanted =
            Document::of(json!({"plugins": {IMAGES: {"snapshotter": "native", "unknown": true}}}));
        let dump = |name| format!("[plugins.\"{CRI}\".containerd]\nsnapshotter = '{name}'");
        compare(&wanted, &dump("native")).unwrap();
        let error = compare(&wanted, &dump("overlayfs")).unwrap_err().to_string();
        assert!(error.contains("snapshotter as \"overlayfs\""), "{error}");
    }
}
