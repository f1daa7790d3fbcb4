//! One request for a host that has no `curl`: the controller speaks HTTP over a connection made
//! from the host.

use std::io::Write;

use anyhow::{Context, Result, ensure};
use reqwest::{Certificate, Client, Identity, redirect};
use tokio::net::UnixListener;

use super::client::HostClient;
use super::http::{MAX_BODY_SIZE, Request};
use super::response::Response;
use crate::Call;
use crate::files::{Content, Extra, FileWriter};

pub(super) async fn send(
    call: &Call<'_>,
    client: &HostClient,
    request: &Request<'_>,
) -> Result<Response> {
    let uses_netrc = request.credentials.is_none() && request.options.use_netrc;
    for (is_asked_for, feature) in [
        (!request.url.scheme().starts_with("http"), request.url.scheme()),
        (request.options.unix_socket.is_some(), "unix_socket"),
        (request.options.ciphers.is_some(), "ciphers"),
        (client.proxy(&request.url).is_some(), "a proxy"),
        (uses_netrc && client.has_netrc_entry(), "a login from .netrc"),
    ] {
        ensure!(!is_asked_for, "this request needs curl on the host, for {feature}");
    }
    if request.credentials.is_some() && !request.options.force_basic_auth {
        // The password goes only to a server that asks for it.
        let anonymous = Request { credentials: None, ..request.clone() };
        let response = send_once(call, client, &anonymous).await?;
        if response.status != 401 {
            return Ok(response);
        }
        let asks_for_basic = |(name, value): &(String, String)| {
            name == "www-authenticate" && value.to_lowercase().contains("basic")
        };
        ensure!(
            response.headers.iter().any(asks_for_basic),
            "this request needs curl on the host, for a login other than Basic"
        );
    }
    send_once(call, client, request).await
}

async fn send_once(
    call: &Call<'_>,
    host_client: &HostClient,
    request: &Request<'_>,
) -> Result<Response> {
    let address = request.url.host_str().context("the URL has no host")?.trim_matches(['[', ']']);
    let port = request.url.port_or_known_default().unwrap_or(80);
    let mut remote = match call.connection()?.tunnel(address, port).await {
        Ok(remote) => remote,
        Err(error) if error.is::<muster_tasks::Unreachable>() => return Err(error),
        Err(error) => return Ok(Response::none(format!("{error:#}"))),
    };
    // reqwest cannot use an open stream, but it can use a Unix socket, so the tunnel is relayed
    // through one.
    let folder = tempfile::tempdir()?;
    let socket = folder.path().join("socket");
    let body_path = folder.path().join("body");
    let listener = UnixListener::bind(&socket)?;
    let relay = async {
        if let Ok((mut local, _)) = listener.accept().await {
            tokio::io::copy_bidirectional(&mut local, &mut remote).await.ok();
        }
        std::future::pending().await
    };
    let client = client(call, host_client, request).await?.unix_socket(socket).build()?;
    let file =
        request.output_path.as_ref().map(|_| std::fs::File::create(&body_path)).transpose()?;
    let response = tokio::select! {
        response = exchange(&client, request, file) => {
            response.unwrap_or_else(|error| Response::none(error.root_cause().to_string()))
        }
        never = relay => never,
    };
    if let Some(path) = &request.output_path {
        let info = call.inspect(path, Extra::Nothing).await?;
        FileWriter::default().put(call, &info, false, &Content::Local(body_path)).await?;
    }
    Ok(response)
}

async fn client(
    call: &Call<'_>,
    host_client: &HostClient,
    request: &Request<'_>,
) -> Result<reqwest::ClientBuilder> {
    let options = &request.options;
    let seconds = options.timeout.unsigned_abs().clamp(1, 1 << 30);
    let timeout = std::time::Duration::from_secs(seconds);
    let mut builder =
        Client::builder().no_proxy().redirect(redirect::Policy::none()).read_timeout(timeout);
    let read = async |path: &str| {
        let content = call.inspect(path, Extra::Content).await?.content;
        content.with_context(|| format!("there is no file {path}"))
    };
    let validates = options.validate_certs;
    let mut ca_certificates = Vec::new();
    if validates && request.url.scheme() == "https" {
        let path = options
            .ca_path
            .filter(|path| !path.is_empty())
            .map(str::to_owned)
            .or_else(|| host_client.ca_bundle());
        let path =
            path.context("the host has no CA certificates; install them, or give ca_path")?;
        ca_certificates = Certificate::from_pem_bundle(&read(&path).await?)?;
    }
    if let Some(path) = options.client_cert {
        let mut identity = read(path).await?;
        if let Some(key) = options.client_key {
            identity.push(b'\n');
            identity.extend(read(key).await?);
        }
        builder = builder.identity(Identity::from_pem(&identity)?);
    }
    Ok(builder.tls_certs_only(ca_certificates).tls_danger_accept_invalid_certs(!validates))
}

async fn exchange(
    client: &Client,
    request: &Request<'_>,
    mut file: Option<std::fs::File>,
) -> Result<Response> {
    let mut builder = client.request(request.method.parse()?, request.url.clone());
    for (name, value) in &request.headers {
        builder = builder.header(name, value);
    }
    if let Some((user, password)) = &request.credentials {
        builder = builder.basic_auth(user, Some(password));
    }
    if let Some(body) = &request.body {
        builder = builder.body(body.clone());
    }
    let mut answer = builder.send().await?;
    let headers = answer.headers().iter().map(|(name, value)| {
        (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into_owned())
    });
    let reason = answer.status().canonical_reason().unwrap_or_default().into();
    let mut response = Response {
        status: answer.status().as_u16().into(),
        reason,
        headers: headers.collect(),
        ..Response::default()
    };
    while let Some(chunk) = answer.chunk().await? {
        file.as_mut()
            .map_or(&mut response.body as &mut dyn Write, |file| file)
            .write_all(&chunk)?;
        ensure!(
            response.body.len() <= MAX_BODY_SIZE,
            "the response is larger than {} MiB",
            MAX_BODY_SIZE >> 20
        );
    }
    Ok(response)
}
