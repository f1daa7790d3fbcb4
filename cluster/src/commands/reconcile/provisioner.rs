//! The operator's program that lists, makes and deletes a pool's machines.

use std::fs::File;
use std::io::{Seek, Write};

use anyhow::{Context, Result, bail, ensure};
use muster_cluster_node::settings::check_node_name;
use muster_inventory::{read_limited, text_from};
use muster_tasks::{Permit, last_lines};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::file::Pool;

#[derive(Clone, Default, Deserialize)]
pub struct Machine {
    /// The machine's name, which is also its Node's name.
    pub name: String,
    /// `None` until the machine has an address.
    pub address: Option<String>,
    pub host_key: Option<String>,
    #[serde(default)]
    pub vars: Map<String, Value>,
}

#[derive(Deserialize)]
struct Listing {
    machines: Vec<Machine>,
}

impl Pool {
    pub async fn list(&self) -> Result<Vec<Machine>> {
        let Listing { machines } = self.call_for_json("list", None).await?;
        for (index, Machine { name, .. }) in machines.iter().enumerate() {
            ensure!(
                machines[..index].iter().all(|other| other.name != *name),
                "{} lists {name} twice",
                self.title()
            );
            check_node_name(name).with_context(|| format!("{} lists a machine", self.title()))?;
        }
        Ok(machines)
    }

    pub async fn create(&self, _: Permit, name: &str) -> Result<Machine> {
        let machine: Machine = self.call_for_json("create", Some(name)).await?;
        check_node_name(&machine.name)
            .with_context(|| format!("{} made a machine", self.title()))?;
        Ok(machine)
    }

    pub async fn delete(&self, _: Permit, name: &str) -> Result<()> {
        self.call("delete", Some(name)).await.map(drop)
    }

    fn title(&self) -> String {
        format!("the provisioner of the pool {}", self.name)
    }

    async fn call_for_json<T: DeserializeOwned>(
        &self,
        action: &str,
        name: Option<&str>,
    ) -> Result<T> {
        let output = self.call(action, name).await?;
        serde_json::from_slice(&output).with_context(|| {
            format!("{} gave `{action}` an answer that cannot be used", self.title())
        })
    }

    /// Runs the provisioner, and returns its standard output. A provisioner that is stopped halfway
    /// may lose track of a machine, so it must survive an interrupt of muster. It therefore gets
    /// its own process group, and files instead of pipes.
    async fn call(&self, action: &str, name: Option<&str>) -> Result<Vec<u8>> {
        let work = async {
            let mut input = tempfile::tempfile()?;
            let output = tempfile::tempfile()?;
            let errors = tempfile::tempfile()?;
            let request =
                json!({ "version": 1, "pool": self.name, "name": name, "settings": self.settings });
            writeln!(input, "{request}")?;
            input.rewind()?;
            let mut command = tokio::process::Command::new(self.folder.join(&self.provisioner));
            command.arg(action).current_dir(&self.folder).process_group(0);
            command.env("MUSTER_POOL", &self.name).env("MUSTER_MACHINE", name.unwrap_or_default());
            command.stdin(input).stdout(output.try_clone()?).stderr(errors.try_clone()?);
            muster_runner::stop_if_cancelled().await;
            let mut child = command.spawn().context("it could not be started")?;
            let Ok(status) = tokio::time::timeout(self.timeout, child.wait()).await else {
                let group = child.id().and_then(|id| id.try_into().ok()).map(Pid::from_raw);
                // Ignore an error, because the process may have just exited.
                group.map(|group| killpg(group, Signal::SIGTERM));
                bail!(
                    "it did not end within the pool's timeout, {} s, and was told to stop",
                    self.timeout.as_secs()
                );
            };
            let status = status?;
            ensure!(
                status.success(),
                "{status}: {}",
                last_lines(&text_from(&read_from_start(errors)?), 8)
            );
            read_from_start(output)
        };
        work.await.with_context(|| format!("{} failed at `{action}`", self.title()))
    }
}

fn read_from_start(mut file: File) -> Result<Vec<u8>> {
    file.rewind()?;
    read_limited(file)
}
