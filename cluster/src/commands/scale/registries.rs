//! Finding the joining workers that could not pull the images which they need first.

use anyhow::Result;
use muster_cluster_node::containerd::{Endpoint, ImageName, ImageSources};
use muster_cluster_node::desired::DesiredState;
use muster_cluster_node::layout::Blueprint;
use muster_cluster_node::settings::Read;
use muster_tasks::Script;

use crate::observe::{Answer, RegistryClient, Worker};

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

async fn pull_error(
    worker: &Worker,
    desired: &DesiredState,
    sources: &ImageSources,
    purpose: &str,
    image: &str,
) -> Result<Option<String>> {
    let name = ImageName::parse(image);
    let proxy = &desired.settings.proxy;
    let mut failures = Vec::new();
    for endpoint in sources.endpoints(&name) {
        let client = RegistryClient {
            host: &worker.host,
            proxy,
            endpoint: &endpoint,
            gets_name_servers: worker.vars.has_name_servers(),
        };
        let answer = client.ask_for(&name).await?;
        let proxy_origin =
            proxy.for_url(&endpoint.manifest_url).and_then(|_| proxy.origin(&worker.vars));
        match describe(&answer, &endpoint, proxy_origin.as_deref()) {
            Some(failure) => failures.push(failure),
            None => return Ok(None),
        }
    }
    let Some(Failure { next, .. }) = failures.first() else { return Ok(None) };
    let evidence: String =
        failures.iter().map(|failure| format!("\n  {}", failure.evidence)).collect();
    Ok(Some(format!(
        "it cannot pull {purpose} {image} from the registry {}{evidence}\nnext: {next}",
        name.registry
    )))
}

struct Failure {
    evidence: String,
    next: String,
}

/// `None` if the answer is no failure. `proxy` names the proxy that was used, if one was.
fn describe(answer: &Answer, endpoint: &Endpoint, proxy: Option<&str>) -> Option<Failure> {
    const LOGIN: &str = "containerd_registry_auth";
    let (evidence, next) = match (answer, proxy) {
        (Answer::HasImage | Answer::Unknown, _) => return None,
        (Answer::LacksImage, _) => (
            "has no such image".into(),
            "push the image there, or correct its name in the inventory".into(),
        ),
        (Answer::WantsLogin, _) => (
            "wants a login, or hides that it has no such image".into(),
            format!("give a login in {LOGIN}"),
        ),
        (Answer::RefusesLogin, _) => {
            ("refuses the login".into(), format!("correct the login in {LOGIN}"))
        }
        (Answer::Unreachable(why), Some(proxy)) => (
            format!("cannot be reached through the proxy: {why}"),
            format!("check the proxy in {proxy}, or add the registry to no_proxy"),
        ),
        (Answer::Unreachable(why), None) => (
            format!("cannot be reached: {why}"),
            "let the host reach the registry, or name a mirror in containerd_registries_mirrors"
                .into(),
        ),
    };
    let server = endpoint.manifest_url.origin().ascii_serialization();
    Some(Failure { evidence: format!("{server} {evidence}"), next })
}
