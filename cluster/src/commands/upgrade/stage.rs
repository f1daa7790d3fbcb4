//! Fetching every host's new binaries and images, before anything is restarted or drained.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use muster_cluster_node::binaries::Binary;
use muster_cluster_node::upgrade::{image_list_config, with_tag, work_folder};
use muster_runner::Stopped;
use muster_tasks::{Changes, Command, Script};

use super::host_plan::HostPlan;
use super::plan::Plan;
use crate::observe::pull_error;
use crate::steps::{
    BinaryPlan, StepContext, claim, lacks_image, pull_image, release, stage_binaries, write_quietly,
};

const TIME_FOR_EACH_PULL: Duration = Duration::from_secs(600);

/// In check mode it only asks the servers whether they have the files and images.
pub async fn stage(context: StepContext<'_>, plan: &Plan) -> Result<(), Stopped> {
    context.run.phase("stage binaries and images");
    let stage_host = async |host: &HostPlan| {
        claim(context, &host.worker).await?;
        fetch_binaries(context, host).await?;
        if context.run.gate().pass().is_some() && host.needs_drain() {
            host.host().read_only_task("try the new kubelet", try_kubelet(plan, host)).await?;
        }
        host.host().task("pull images", pull_images(plan, host)).await?;
        release(context, &host.worker, false).await
    };
    let staged: Result<(), Stopped> =
        context.run.for_each(plan.changed_hosts(), stage_host).await.into_iter().collect();
    staged.inspect_err(|_| context.run.warn("nothing was upgraded, because staging failed"))
}

/// What an earlier run staged is not reused, because the inventory may have corrected its source.
async fn fetch_binaries(context: StepContext<'_>, host: &HostPlan) -> Result<(), Stopped> {
    let discard = Script::new(r#"rm -rf "$1/staged""#).args([work_folder(host.bin_dir())]);
    write_quietly(host.host(), "stage binaries", discard).await?;
    let binaries = Vec::from_iter(host.replacements.iter().map(|replacement| replacement.binary));
    let plan = async {
        let mut errors = Vec::new();
        let wanted = (&host.installed, binaries.as_slice());
        let plan =
            BinaryPlan::plan(context, &host.worker, &host.desired, wanted, &mut errors).await?;
        errors.into_iter().next().map_or(Ok(plan), Err)
    };
    let plan =
        plan.await.map_err(|error| host.host().fail("stage binaries", &error, Duration::ZERO))?;
    stage_binaries(context, &host.worker, &plan).await
}

/// Has the new kubelet parse its flags and feature gates. That finds what the table of removals
/// lacks, and gates that can no longer be switched off.
async fn try_kubelet(plan: &Plan, host: &HostPlan) -> Result<()> {
    /// The kubelet looks for its configuration after it has parsed those, and exits without one.
    const NO_CONFIG: &str = "--config=/dev/null/none";
    let flags = host.state.kubelet_flags(host.target);
    let flags = flags.iter().map(|(name, value)| match value.is_empty() {
        true => format!("--{name}=true"),
        false => format!("--{name}={value}"),
    });
    let (config, _) = host.new_kubelet_config(&plan.cluster);
    let gates = config["featureGates"].as_object().into_iter().flatten();
    let gates = gates.map(|(name, is_on)| format!("--feature-gates={name}={is_on}"));
    let command = [host.new_binary(Binary::Kubelet)].into_iter().chain(flags).chain(gates);
    let script = Script::new(r#"field output; "$@" 2>&1 </dev/null; true"#)
        .args(command.chain([NO_CONFIG.into()]));
    let output = host.host().target.read(script).await?.text("output");
    let is_refusal =
        |line: &&str| line.contains("unknown flag") || line.contains("feature gates from");
    if let Some(line) = output.lines().find(is_refusal) {
        let reason = line.split_once("err=").map_or(line, |(_, reason)| reason);
        bail!("the kubelet {} refuses this node's settings: {reason}", host.target);
    }
    Ok(())
}

async fn pull_images(plan: &Plan, host: &HostPlan) -> Result<((), Changes)> {
    let mut images = Vec::from_iter(plan.new_kube_proxy_image());
    let permit = host.host().run.gate().pass();
    if plan.upgrades_control_plane_of(host) {
        let manifests = host.state.manifests.iter();
        images.extend(manifests.map(|manifest| with_tag(&manifest.image, host.target)));
        if permit.is_some() {
            images.extend(addon_images(plan, host).await?);
        }
    }
    let mut summaries = Vec::new();
    for image in images {
        if !lacks_image(host.host(), &image).await? {
            continue;
        }
        match permit {
            Some(permit) => {
                pull_image(host.host(), permit, ("the image", &image), TIME_FOR_EACH_PULL).await?;
            }
            None => ask_registry(host, &image).await?,
        }
        summaries.push(format!("pull {image}"));
    }
    Ok(((), Changes { summaries, files: Vec::new() }))
}

async fn ask_registry(host: &HostPlan, image: &str) -> Result<()> {
    let containerd = host.installed.version(Binary::Containerd).or(host.node.containerd);
    let Some(containerd) = containerd else { return Ok(()) };
    let sources = host.worker.installation.image_sources(containerd)?;
    let error = pull_error(&host.worker, &host.desired, &sources, "the image", image).await?;
    ensure!(error.is_none(), error.unwrap_or_default());
    Ok(())
}

/// The images that the new kubeadm chooses for a stacked etcd, and for its CoreDNS.
async fn addon_images(plan: &Plan, host: &HostPlan) -> Result<Vec<String>> {
    let script = Script::new(r#"field images; "$1" config images list --config /dev/stdin"#)
        .args([host.new_binary(Binary::Kubeadm)]);
    let config = image_list_config(&plan.cluster.config, host.target)?;
    let listed = host.host().target.read(Command::from(script).stdin(config)).await;
    let listed =
        listed.context("the new kubeadm refuses the ConfigMap kube-system/kubeadm-config")?;
    let is_needed = |image: &String| {
        image.contains("/etcd:")
            || image.contains("/coredns:") && plan.cluster.addons.by_kubeadm.coredns
    };
    Ok(listed.words("images").into_iter().filter(is_needed).collect())
}
