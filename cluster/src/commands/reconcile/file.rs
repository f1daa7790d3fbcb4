//! The file that declares the pools.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use muster_cluster_node::settings::check_node_name;
use muster_inventory::duration;
use serde::{Deserialize, Deserializer};

use crate::rollout::BatchSize;

/// The longest name of a pool. With a machine's random suffix added, it is still a valid label
/// value.
const MAX_NAME_LENGTH: usize = 56;
const MAX_POOL_SIZE: usize = 5000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pools {
    #[serde(rename = "version", deserialize_with = "known_version")]
    _version: (),
    /// If more Nodes than this look lost at once, muster assumes a network partition.
    #[serde(default = "default_max_lost", deserialize_with = "parse_max_lost")]
    pub(super) max_lost: BatchSize,
    pub(super) pools: Vec<Pool>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pool {
    pub name: String,
    pub size: usize,
    pub provisioner: PathBuf,
    #[serde(default = "minutes::<5>", deserialize_with = "parse_duration")]
    pub grace: Duration,
    /// Whether a machine that is alive, and not Ready past its grace, is drained and replaced.
    #[serde(default)]
    pub replace_sick: bool,
    #[serde(default = "default_max_replacing")]
    pub max_replacing: usize,
    /// The time limit for each call of the provisioner, and separately for a new machine to join.
    #[serde(default = "minutes::<15>", deserialize_with = "parse_duration")]
    pub timeout: Duration,
    #[serde(default)]
    pub groups: Vec<String>,
    /// Settings that are passed to the provisioner unchanged.
    #[serde(default)]
    pub settings: serde_json::Map<String, serde_json::Value>,
    /// The folder of the pools file. It is the provisioner's working directory.
    #[serde(skip)]
    pub folder: PathBuf,
}

impl Pools {
    /// # Errors
    /// If the file is malformed. The error says where.
    pub fn read(path: &Path) -> Result<Self> {
        let text = muster_inventory::read_text(path)?;
        let read = || {
            let mut file: Self = serde_yaml::from_str(&text)?;
            let folder =
                std::path::absolute(path)?.parent().map(Path::to_owned).unwrap_or_default();
            for (index, pool) in file.pools.iter().enumerate() {
                ensure!(
                    file.pools[..index].iter().all(|other| other.name != pool.name),
                    "two pools are named {}",
                    pool.name
                );
                pool.check(&folder).with_context(|| format!("the pool {}", pool.name))?;
            }
            file.pools.iter_mut().for_each(|pool| pool.folder.clone_from(&folder));
            Ok(file)
        };
        let explain = |error| muster_inventory::with_likely_cause(error, &text);
        read().map_err(explain).with_context(|| path.display().to_string())
    }
}

impl Pool {
    fn check(&self, folder: &Path) -> Result<()> {
        ensure!(
            check_node_name(&self.name).is_ok() && self.name.len() <= MAX_NAME_LENGTH,
            "its name must be at most {MAX_NAME_LENGTH} lower-case letters, digits and '-'"
        );
        ensure!(
            self.size <= MAX_POOL_SIZE,
            "its size is over {MAX_POOL_SIZE}, which is the most that Kubernetes supports"
        );
        ensure!(!self.timeout.is_zero(), "its timeout is 0");
        let program = folder.join(&self.provisioner);
        let is_executable = program.is_file()
            && nix::unistd::access(&program, nix::unistd::AccessFlags::X_OK).is_ok();
        ensure!(is_executable, "its provisioner, {}, is not an executable file", program.display());
        let is_core = |group: &&String| {
            ["etcd", "kube_control_plane", "kube-master"].contains(&group.as_str())
        };
        if let Some(group) = self.groups.iter().find(is_core) {
            anyhow::bail!("its machines are workers, and cannot be in {group}");
        }
        Ok(())
    }
}

fn known_version<'d, D: Deserializer<'d>>(deserializer: D) -> Result<(), D::Error> {
    match u64::deserialize(deserializer)? {
        1 => Ok(()),
        other => Err(serde::de::Error::custom(format!("this muster reads version 1, not {other}"))),
    }
}

fn parse_duration<'d, D: Deserializer<'d>>(deserializer: D) -> Result<Duration, D::Error> {
    duration(&String::deserialize(deserializer)?).map_err(serde::de::Error::custom)
}

fn parse_max_lost<'d, D: Deserializer<'d>>(deserializer: D) -> Result<BatchSize, D::Error> {
    String::deserialize(deserializer)?
        .parse()
        .map_err(|error| serde::de::Error::custom(format!("max_lost: {error}")))
}

fn minutes<const COUNT: u64>() -> Duration {
    Duration::from_secs(COUNT * 60)
}

fn default_max_lost() -> BatchSize {
    BatchSize::Percent(34)
}

fn default_max_replacing() -> usize {
    1
}
