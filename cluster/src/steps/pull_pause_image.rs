//! Making sure that a worker has the pause image. A Node can be Ready without it, though no pod can
//! start there.

use std::time::Duration;

use anyhow::{Result, bail};
use muster_cluster_node::containerd::{CRI_FUNCTIONS, SOCKET, image_request};
use muster_cluster_node::layout::Blueprint;
use muster_runner::Stopped;
use muster_tasks::{Command, Permit, Script};
use percent_encoding::percent_decode_str;

use super::context::StepContext;
use crate::observe::{Diagnoser, Worker};

/// The image has under a megabyte.
const TIME_FOR_EACH_TRY: Duration = Duration::from_secs(90);

pub async fn pull_pause_image(
    context: StepContext<'_>,
    worker: &Worker,
    blueprint: &Blueprint,
) -> Result<(), Stopped> {
    let image = blueprint.image_sources.as_ref().and_then(|sources| sources.pause_image.as_ref());
    let work = async {
        let (Some(image), Some(permit)) = (image, context.run.gate().pass()) else { return Ok(()) };
        let diagnoser = Diagnoser::new(&context.snapshot.cluster.api, worker);
        diagnoser.explain(pull(worker, permit, image).await).await
    };
    worker.host.read_only_task("wait for the pause image", work).await
}

async fn pull(worker: &Worker, permit: Permit, image: &str) -> Result<()> {
    let script = Script::new(include_str!("pull_pause_image.sh"))
        .using(CRI_FUNCTIONS)
        .var("SOCKET", SOCKET)
        .var("REQUEST", image_request(image))
        .var("SECONDS_EACH", TIME_FOR_EACH_TRY.as_secs());
    let found = worker
        .host
        .target
        .write(permit, Command::from(script).deadline(TIME_FOR_EACH_TRY * 3))
        .await?;
    if found.has("error") {
        let error = found.filled("error").unwrap_or_else(|| "no answer".into());
        bail!(
            "pulling the pause image {image} failed: {}",
            percent_decode_str(&error).decode_utf8_lossy()
        );
    }
    Ok(())
}
