//! Asking the registries whether a host could pull an image, without pulling it.

use anyhow::Result;
use muster_cluster_node::containerd::{Endpoint, ImageName, ImageSources};
use muster_cluster_node::desired::DesiredState;
use muster_cluster_node::settings::Read;

use super::registry::{Answer, RegistryClient};
use super::worker::Worker;

/// Returns an error message if no server would give the host the image. `purpose` is what the
/// message calls it.
pub async fn pull_error(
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
