//! `muster spread`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use muster_cluster::{Destination, MOST_REPLICAS, SpreadAction, SpreadOptions, spread};
use muster_inventory::{Config, Inventory, Loader, Map, Variables};

use crate::args::errand::seconds;
use crate::args::run::RunArgs;
use crate::output::{self, Manner};
use crate::runtime;

#[derive(clap::Args)]
// Here -f is kubectl's.
#[command(mut_arg("forks", |forks| forks.short(None).hide(true)), mut_arg("mask_vaults", |mask| mask.hide(true)))]
pub struct Args {
    /// A file of manifests, or a folder of them; may be repeated
    #[arg(short, long, required = true, value_name = "FILE")]
    filename: Vec<PathBuf>,
    /// A cluster, by its context, and its claim on the replicas; may be repeated
    #[arg(long, required = true, value_name = "CONTEXT=WEIGHT[,min=N][,max=N]")]
    to: Vec<Destination>,
    /// The file that has the contexts [default: kubectl's]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// For the objects that name none [default: the contexts']
    #[arg(short, long)]
    namespace: Option<String>,
    /// What the spread is known by in the clusters [default: its first Deployment's name]
    #[arg(long)]
    name: Option<String>,
    /// How many replicas there are in all [default: the Deployment's]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(..=i64::from(MOST_REPLICAS)))]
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
        patience: seconds(args.patience),
        timeout: seconds(args.timeout),
    };
    // A run has variables, and this one has no hosts to take them from.
    let nobody =
        Inventory::load(Loader::new(&config, Default::default())?, &["localhost,".into()], None)?;
    let variables = Variables::new(nobody, Map::default())?;
    let run =
        flags.start("spread", &config, variables, output::reader(Manner::of(flags, &config)?))?;
    runtime::until_done(spread(&run, &options))
}
