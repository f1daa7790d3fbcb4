//! The file that declares the pools.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use muster_inventory::duration;
use serde::{Deserialize, Deserializer};

use crate::rollout::BatchSize;
use crate::settings::check_node_name;

/// With the machines' own part, a name is then still a label's value.
const LONGEST_NAME: usize = 56;
const LARGEST_POOL: usize = 5000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pools {
    #[serde(rename = "version", deserialize_with = "known_version")]
    _version: (),
    /// More Nodes than this that look lost at once are taken for a partition.
    #[serde(default = "a_third", deserialize_with = "share")]
    pub(super) max_lost: BatchSize,
    pub(super) pools: Vec<Pool>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pool {
    pub name: String,
    pub size: usize,
    pub provisioner: PathBuf,
    #[serde(default = "minutes::<5>", deserialize_with = "span")]
    pub grace: Duration,
    /// Whether a machine that is alive, and not Ready past its grace, is drained and replaced.
    #[serde(default)]
    pub replace_sick: bool,
    #[serde(default = "one")]
    pub max_replacing: usize,
    /// For each call of the provisioner, and again for a new machine to join.
    #[serde(default = "minutes::<15>", deserialize_with = "span")]
    pub timeout: Duration,
    #[serde(default)]
    pub groups: Vec<String>,
    /// The provisioner's own.
    #[serde(default)]
    pub settings: serde_json::Map<String, serde_json::Value>,
    /// The file's, where the provisioner runs.
    #[serde(skip)]
    pub folder: PathBuf,
}

impl Pools {
    /// # Errors
    /// If the file is malformed, with the place.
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
            check_node_name(&self.name).is_ok() && self.name.len() <= LONGEST_NAME,
            "its name must be at most {LONGEST_NAME} lower-case letters, digits and '-'"
        );
        ensure!(
            self.size <= LARGEST_POOL,
            "its size is over {LARGEST_POOL}, which is the most that Kubernetes supports"
        );
        ensure!(!self.timeout.is_zero(), "its timeout is 0");
        let program = folder.join(&self.provisioner);
        let is_program = program.is_file()
            && nix::unistd::access(&program, nix::unistd::AccessFlags::X_OK).is_ok();
        ensure!(is_program, "its provisioner, {}, is not an executable file", program.display());
        let is_core = |group: &&String| {
            ["etcd", "kube_control_plane", "kube-master"].contains(&group.as_str())
        };
        self.groups.iter().find(is_core).map_or(Ok(()), |group| {
            anyhow::bail!("its machines are workers, and cannot be in {group}")
        })
    }
}

fn known_version<'d, D: Deserializer<'d>>(from: D) -> Result<(), D::Error> {
    match u64::deserialize(from)? {
        1 => Ok(()),
        other => Err(serde::de::Error::custom(format!("this muster reads version 1, not {other}"))),
    }
}

fn span<'d, D: Deserializer<'d>>(from: D) -> Result<Duration, D::Error> {
    duration(&String::deserialize(from)?).map_err(serde::de::Error::custom)
}

fn share<'d, D: Deserializer<'d>>(from: D) -> Result<BatchSize, D::Error> {
    String::deserialize(from)?
        .parse()
        .map_err(|error| serde::de::Error::custom(format!("max_lost: {error}")))
}

fn minutes<const COUNT: u64>() -> Duration {
    Duration::from_secs(COUNT * 60)
}

fn a_third() -> BatchSize {
    BatchSize::Percent(34)
}

fn one() -> usize {
    1
}
