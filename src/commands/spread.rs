//! `muster spread`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use muster_cluster_spread::{Destination, MAX_REPLICAS, SpreadAction, SpreadOptions, spread};
use muster_inventory::{Config, Inventory, Loader, Map, Variables};
use muster_runner::Run;
use muster_runner::until_interrupted;

use crate::args::run::RunArgs;
use crate::args::session::seconds;
use crate::output::{self, OutputOptions};
use crate::runtime;

#[derive(clap::Args)]
// In this command -f means --filename, as in kubectl, so --forks loses its short form.
#[command(
    mut_arg("forks", |forks| forks.short(None).hide(true)),
    mut_arg("mask_vaults", |mask| mask.hide(true))
)]
pub struct Args {
    /// A file of manifests, or a folder of them; may be repeated
    #[arg(short, long, required = true, value_name = "FILE")]
    filename: Vec<PathBuf>,
    /// A cluster's context, and the weight and bounds of its share of the replicas; may be repeated
    #[arg(long, required = true, value_name = "CONTEXT=WEIGHT[,min=N][,max=N]")]
    to: Vec<Destination>,
    /// The kubeconfig file that defines the contexts [default: kubectl's]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The namespace for objects that do not name one [default: the contexts']
    #[arg(short, long)]
    namespace: Option<String>,
    /// The name that identifies this spread in the clusters [default: its first Deployment's name]
    #[arg(long)]
    name: Option<String>,
    /// How many replicas there are in all [default: the Deployment's]
    #[arg(
        long,
        value_name = "N",
        value_parser = clap::value_parser!(u32).range(..=i64::from(MAX_REPLICAS))
    )]
    replicas: Option<u32>,
    /// Have every cluster's CoreDNS answer SERVICE.NAMESPACE.svc.clusterset.local
    #[arg(long)]
    dns: bool,
    /// The ConfigMap that has CoreDNS's Corefile
    #[arg(
        long,
        value_name = "NAMESPACE/NAME",
        default_value = "kube-system/coredns",
        requires = "dns"
    )]
    corefile: String,
    /// Show each cluster's replicas, and change nothing
    #[arg(long, conflicts_with = "delete")]
    status: bool,
    /// Delete what the spread has made
    #[arg(long)]
    delete: bool,
    /// How long a pod may be unschedulable before another cluster takes its place
    #[arg(long, value_name = "SECONDS", default_value_t = 60)]
    patience: u32,
    /// How long to wait for the replicas to be ready; 0 does not wait
    #[arg(long, value_name = "SECONDS", default_value_t = 180)]
    timeout: u32,
    #[command(flatten)]
    run: RunArgs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let config = Config::load()?;
    let flags = &args.run;
    let options = SpreadOptions {
        action: match (args.status, args.delete) {
            (true, _) => SpreadAction::Status,
            (_, true) => SpreadAction::Delete,
            _ => SpreadAction::Apply,
        },
        files: args.filename,
        kubeconfig: args.kubeconfig,
        destinations: args.to,
        name: args.name,
        namespace: args.namespace,
        replicas: args.replicas,
        corefile: args.dns.then_some(args.corefile),
        unschedulable_timeout: seconds(args.patience),
        timeout: seconds(args.timeout),
    };
    // Every run needs variables. This command has no hosts, so they come from an inventory of
    // localhost alone.
    let loader = Loader::new(&config, Default::default())?;
    let inventory = Inventory::load(loader, &["localhost,".into()], None)?;
    let variables = Variables::new(inventory, Map::default())?;
    let run = flags.start(
        "spread",
        &config,
        variables,
        output::sink(OutputOptions::from_flags(flags, &config)?),
    )?;
    let work = async move |run: &Run| spread(run, &options).await;
    runtime::run_to_completion(async { run.finish(until_interrupted(&run, work).await.err()) })
}
