//! Writing each request to the API server to the debug log.

use std::time::Instant;

use kube::client::Body;
use tracing::{Level, debug, enabled};

/// Wraps `client` so that it logs each request's method, path, status and time. Headers and bodies
/// are left out, since they hold credentials and Secrets.
pub fn with_log(client: kube::Client) -> kube::Client {
    if !enabled!(Level::DEBUG) {
        return client;
    }
    let namespace = client.default_namespace().to_owned();
    let send = move |request: http::Request<Body>| {
        let client = client.clone();
        async move {
            let title = format!("API: {} {}", request.method(), request.uri());
            let started = Instant::now();
            let response = client.send(request).await;
            let seconds = started.elapsed().as_secs_f64();
            match &response {
                Ok(response) => debug!("{title}: {} after {seconds:.3} s", response.status()),
                Err(error) => debug!("{title}: no answer after {seconds:.3} s: {error}"),
            }
            response
        }
    };
    kube::Client::new(tower::service_fn(send), namespace)
}
