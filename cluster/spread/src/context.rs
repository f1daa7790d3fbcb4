//! What every phase of a spread shares.

use muster_runner::Run;

use crate::cluster::TargetCluster;
use crate::manifests::Manifest;
use crate::options::SpreadOptions;

pub(crate) struct Spread<'a> {
    pub run: &'a Run,
    pub options: &'a SpreadOptions,
    pub manifests: &'a [Manifest],
    /// Each Deployment, with its total number of replicas.
    pub deployments: Vec<(&'a Manifest, u32)>,
    pub clusters: Vec<TargetCluster<'a>>,
}
