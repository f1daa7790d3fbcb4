//! Finding the joining workers that could not pull the images which they need first.

use anyhow::Result;
use muster_cluster_node::desired::DesiredState;
use muster_cluster_node::layout::Blueprint;
use muster_tasks::Script;

use crate::observe::{Worker, pull_error};

/// Returns an error message if the worker could not pull the pause image or its API proxy's. If the
/// host has ways of its own to get images, that is only a warning, and the join finds out.
pub async fn registry_error(
    worker: &Worker,
    desired: &DesiredState,
    blueprint: &Blueprint,
) -> Result<Option<String>> {
    let Some(sources) = &blueprint.image_sources else { return Ok(None) };
    let images = [
        ("the pause image", &sources.pause_image),
        ("the API proxy's image", &blueprint.proxy_image),
    ];
    for (purpose, image) in images {
        let Some(image) = image else { continue };
        let Some(message) = pull_error(worker, desired, sources, purpose, image).await? else {
            continue;
        };
        let probe = Script::new(include_str!("registries.sh")).var("STORAGE", &sources.storage);
        if !worker.host.target.read(probe).await?.has("own") {
            return Ok(Some(message));
        }
        worker.host.warn(format!("unless its own images or containerd settings serve, {message}"));
    }
    Ok(None)
}
