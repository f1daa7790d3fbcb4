//! Making sure that a worker has the pause image. A Node can be Ready without it, though no pod can
//! start there.

use std::time::Duration;

use muster_cluster_node::layout::Blueprint;
use muster_runner::Stopped;

use super::context::StepContext;
use super::pull_image::pull_image;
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
        let pulled =
            pull_image(&worker.host, permit, ("the pause image", image), TIME_FOR_EACH_TRY);
        diagnoser.explain(pulled.await).await
    };
    worker.host.read_only_task("wait for the pause image", work).await
}
