//! One request for a host that has no `curl`: the controller speaks HTTP over a connection made from the host.

use std::io::Write;

use anyhow::{Context, Result, ensure};
use reqwest::{Certificate, Client, Identity, redirect};
use tokio::net::UnixListener;

use super::http::{Request, Response};
use crate::Call;
use crate::files::{Also, Content, Writing};

const LARGEST_BODY: usize = 64 << 20;

pub(super) async fn send(call: &Call<'_>, request: &Request) -> Result<Response> {
    let has_proxy = call.setting.environment.iter().any(|(name, value)| {
        name.to_lowercase() == format!("{}_proxy", request.url.scheme()) && !value.is_empty()
    });
    let is_plain = request.url.scheme().starts_with("http")
        && !call.has("unix_socket")
        && !call.has("ciphers");
    ensure!(
        is_plain && !(has_proxy && call.choice("use_proxy") != Some(false)),
        "this request needs curl on the host"
    );
    let address = request.url.host_str().context("the URL has no host")?.trim_matches(['[', ']']);
    let mut remote = match call
        .connection()?
        .tunnel(address, request.url.port_or_known_default().unwrap_or(80))
        .await
    {
        Ok(remote) => remote,
        Err(error) if error.is::<muster_tasks::Unreachable>() => return Err(error),
        Err(error) => return Ok(Response::none(format!("{error:#}"))),
    };
    // reqwest takes no ready stream, but it does take a socket's path.
    let folder = tempfile::tempdir()?;
    let (socket, kept) = (folder.path().join("socket"), folder.path().join("body"));
    let listener = UnixListener::bind(&socket)?;
    let relay = async {
        if let Ok((mut local, _)) = listener.accept().await {
            tokio::io::copy_bidirectional(&mut local, &mut remote).await.ok();
        }
        std::future::pending().await
    };
    let client = client(call).await?.unix_socket(socket).build()?;
    let file = request.into.as_ref().map(|_| std::fs::File::create(&kept)).transpose()?;
    let response = tokio::select! {
        response = exchange(&client, request, file) => response.unwrap_or_else(|error| Response::none(error.root_cause().to_string())),
        never = relay => never,
    };
    if let Some(path) = &request.into {
        Writing::default()
            .put(call, &call.look(path, Also::Nothing).await?, false, &Content::Local(kept))
            .await?;
    }
    Ok(response)
}

async fn client(call: &Call<'_>) -> Result<reqwest::ClientBuilder> {
    let patience = std::time::Duration::from_secs(
        call.number("timeout").unwrap_or(10).unsigned_abs().clamp(1, 1 << 30),
    );
    let mut builder =
        Client::builder().no_proxy().redirect(redirect::Policy::none()).read_timeout(patience);
    let read = async |name| match call.filled(name) {
        Some(path) => call
            .look(path, Also::Content)
            .await?
            .content
            .with_context(|| format!("{name}: there is no file {path}")),
        None => Ok(Vec::new()),
    };
    if call.has("ca_path") {
        builder = builder.tls_certs_only(Certificate::from_pem_bundle(&read("ca_path").await?)?);
    }
    if call.has("client_cert") {
        builder = builder.identity(Identity::from_pem(
            &[read("client_cert").await?, read("client_key").await?].join(&b'\n'),
        )?);
    }
    Ok(builder.tls_danger_accept_invalid_certs(call.choice("validate_certs") == Some(false)))
}

async fn exchange(
    client: &Client,
    request: &Request,
    mut file: Option<std::fs::File>,
) -> Result<Response> {
    let mut builder = client.request(request.method.parse()?, request.url.clone());
    builder =
        request.headers.iter().fold(builder, |builder, (name, value)| builder.header(name, value));
    builder = request
        .credentials
        .iter()
        .fold(builder, |builder, (user, password)| builder.basic_auth(user, Some(password)));
    let mut answer = request
        .body
        .iter()
        .fold(builder, |builder, body| builder.body(body.clone()))
        .send()
        .await?;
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
            response.body.len() <= LARGEST_BODY,
            "the response is larger than {} MiB",
            LARGEST_BODY >> 20
        );
    }
    Ok(response)
}
