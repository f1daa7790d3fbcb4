//! Reading one aspect of a host: its membership, its binaries or its containerd.

use anyhow::{Result, bail};
use muster_cluster_node::binaries::Installed;
use muster_cluster_node::containerd::{Imports, LiveState, patterns_in};
use muster_cluster_node::host::Membership;
use muster_tasks::Target;

/// The limit on nested imports. It is needed because a relative import, through a symlink to its
/// own folder, can name a longer path each time.
const MAX_DEPTH: usize = 16;

pub async fn read_membership(target: &Target) -> Result<Membership> {
    Ok(Membership::parse(&target.read(Membership::probe()).await?))
}

/// With `only_in_bin_dir`, as in kubespray's layout, a distribution's copies do not count.
pub async fn read_binaries(
    target: &Target,
    bin_dir: &str,
    only_in_bin_dir: bool,
) -> Result<Installed> {
    Ok(Installed::parse(target.read(Installed::probe(bin_dir, only_in_bin_dir)).await?))
}

pub async fn read_containerd(target: &Target, bin_dir: &str) -> Result<LiveState> {
    Ok(LiveState::parse(&target.read(LiveState::probe(bin_dir)).await?))
}

/// Reads the files that match `patterns`, and all that they import. It takes one round trip for
/// each level of imports, and none if there are no patterns.
pub async fn read_imports(target: &Target, mut patterns: Vec<String>) -> Result<Imports> {
    let mut imports = Imports::default();
    for _ in 0..MAX_DEPTH {
        patterns.retain(|pattern| !imports.has_pattern(pattern));
        if patterns.is_empty() {
            return Ok(imports);
        }
        let probes = patterns.iter().map(|pattern| Imports::probe(pattern)).collect();
        let replies = target.read_each(probes).await?;
        for (pattern, reply) in patterns.into_iter().zip(replies) {
            imports.add(pattern, &reply);
        }
        patterns = imports.files().flat_map(|(path, text)| patterns_in(path, text)).collect();
    }
    bail!("containerd's imports are more than {MAX_DEPTH} deep")
}
