//! `muster status`.

use std::process::ExitCode;

use anyhow::{Result, ensure};
use muster_cluster::status;

use crate::args::cluster::ClusterArgs;
use crate::{output, runtime};

pub fn run(mut args: ClusterArgs) -> Result<ExitCode> {
    let (config, variables, fleet, _) = args.load()?;
    ensure!(
        fleet.has_selection(),
        "no host of kube_control_plane, kube_node or etcd is in the inventory, or within its limit"
    );
    args.run.check = true;
    let run = args.run.start(
        "status",
        &config,
        variables,
        output::report::sink(&args.run, fleet.selected()),
    )?;
    runtime::run_to_completion(status(&run, fleet, args.kubeconfig))
}
