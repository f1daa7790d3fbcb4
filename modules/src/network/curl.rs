//! One request by the host's `curl`.

use anyhow::Result;
use muster_inventory::text_from;
use muster_tasks::{Fields, Supervision, last_lines};

use super::client::HostClient;
use super::http::Request;
use super::response::Response;
use crate::Call;
use crate::files::split_content;

pub(super) async fn send(
    call: &Call<'_>,
    client: &HostClient,
    request: &Request<'_>,
) -> Result<Response> {
    let script = Call::with_work_folder(call.script(include_str!("curl.sh")))
        .var("CONFIG", config(client, request))
        .flag("HAS_CA_PATH", request.options.ca_path.is_some())
        .var("OUTPUT_PATH", request.output_path.as_deref().unwrap_or_default());
    let command =
        Call::command(script, Supervision::Watched).stdin(request.body.clone().unwrap_or_default());
    let mut output = call.target()?.query(command).await?.success()?;
    let body =
        split_content(&mut output.stdout).filter(|_| request.method != "HEAD").unwrap_or_default();
    let found = Fields::parse(&output.stdout);
    if found.has("failed") {
        let stderr = text_from(&output.stderr);
        let first_line = stderr.lines().next().unwrap_or_default();
        return Ok(Response::none(last_lines(first_line, 1)));
    }
    // Only the last block of headers is used. A proxy's answer or a demand for credentials may come
    // before it.
    let headers = found.text("headers").replace('\r', "");
    let mut lines = headers.rsplit("\n\n").next().unwrap_or_default().lines();
    let status_line = lines.next().filter(|line| line.starts_with("HTTP/"));
    let Some(mut status_parts) = status_line.map(|line| line.splitn(3, ' ').skip(1)) else {
        return Ok(Response { status: 200, body, ..Response::default() });
    };
    let status: u16 = status_parts.next().and_then(|status| status.parse().ok()).unwrap_or(0);
    // HTTP/2 has no reason phrase, so the standard one for the status is the fallback.
    let standard_reason =
        reqwest::StatusCode::from_u16(status).ok().and_then(|status| status.canonical_reason());
    let reason = status_parts
        .next()
        .filter(|words| !words.trim().is_empty())
        .or(standard_reason)
        .unwrap_or_default()
        .into();
    let headers = lines
        .filter_map(|line| line.split_once(':'))
        .map(|(name, value)| (name.to_lowercase(), value.trim().to_owned()));
    Ok(Response {
        status: status.into(),
        reason,
        headers: headers.collect(),
        body,
        ..Response::default()
    })
}

fn config(client: &HostClient, request: &Request<'_>) -> String {
    let given = &request.options;
    let seconds = given.timeout.max(1).to_string();
    let text = |path: Option<&str>| path.filter(|path| !path.is_empty()).map(str::to_owned);
    let proxy = client.proxy(&request.url);
    let uses_netrc = request.credentials.is_none() && given.use_netrc;
    let mut options = vec![
        ("url", Some(request.url.to_string())),
        (
            "request",
            Some(request.method.clone())
                .filter(|method| method != "HEAD" && request.url.scheme().starts_with("http")),
        ),
        ("data-binary", request.body.as_ref().map(|_| "@-".into())),
        ("user", request.credentials.as_ref().map(|(user, password)| format!("{user}:{password}"))),
        ("connect-timeout", Some(seconds.clone())),
        ("speed-time", Some(seconds)),
        ("cacert", text(given.ca_path)),
        ("cert", text(given.client_cert)),
        ("key", text(given.client_key)),
        ("unix-socket", text(given.unix_socket)),
        ("ciphers", given.ciphers.map(|ciphers| ciphers.join(":")).filter(|list| !list.is_empty())),
        // With both `noproxy` and `proxy` set, curl reads no proxy from the environment.
        ("noproxy", Some(if proxy.is_some() { "" } else { "*" }.into())),
        ("proxy", proxy),
        ("netrc-file", client.netrc().filter(|_| uses_netrc)),
    ];
    // To curl, `Name:` leaves out a header of its own, and `Name;` is an empty one.
    for name in ["Accept", "Expect"].into_iter().filter(|name| !request.has_header(name)) {
        options.push(("header", Some(format!("{name}:"))));
    }
    for (name, value) in &request.headers {
        let line = if value.is_empty() { format!("{name};") } else { format!("{name}: {value}") };
        options.push(("header", Some(line)));
    }
    let switches = [
        ("head", request.method == "HEAD"),
        ("insecure", !given.validate_certs),
        ("anyauth", request.credentials.is_some() && !given.force_basic_auth),
        ("netrc-optional", uses_netrc),
    ];
    let quoted =
        |value: String| value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
    let options = options
        .into_iter()
        .filter_map(|(name, value)| Some(format!("{name} = \"{}\"\n", quoted(value?))));
    options
        .chain(switches.iter().filter(|(_, on)| *on).map(|(name, _)| format!("{name}\n")))
        .collect()
}
