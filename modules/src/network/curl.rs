//! One request by the host's `curl`.

use anyhow::Result;
use muster_inventory::text_from;
use muster_tasks::{Care, Fields, last_lines};

use super::http::{Request, Response};
use crate::Call;
use crate::files::split_content;

pub(super) async fn send(call: &Call<'_>, request: &Request) -> Result<Response> {
    let script = Call::with_work_folder(call.script(include_str!("curl.sh")))
        .var("CONFIG", config(call, request))
        .var("INTO", request.into.as_deref().unwrap_or_default());
    let command =
        Call::command(script, Care::Watched).stdin(request.body.clone().unwrap_or_default());
    let mut output = call.target()?.ask(command).await?.success()?;
    let body =
        split_content(&mut output.stdout).filter(|_| request.method != "HEAD").unwrap_or_default();
    let found = Fields::parse(&output.stdout);
    if found.has("broken") {
        return Ok(Response::none(last_lines(
            text_from(&output.stderr).lines().next().unwrap_or_default(),
            1,
        )));
    }
    // A proxy's answer, or a demand for credentials, comes before the one that counts.
    let headers = found.text("headers").replace('\r', "");
    let mut lines = headers.rsplit("\n\n").next().unwrap_or_default().lines();
    let Some(mut first) = lines
        .next()
        .filter(|line| line.starts_with("HTTP/"))
        .map(|line| line.splitn(3, ' ').skip(1))
    else {
        return Ok(Response { status: 200, body, ..Response::default() });
    };
    let status: u16 = first.next().and_then(|status| status.parse().ok()).unwrap_or(0);
    // HTTP/2 has no words for a status.
    let usual =
        reqwest::StatusCode::from_u16(status).ok().and_then(|status| status.canonical_reason());
    let reason =
        first.next().filter(|words| !words.trim().is_empty()).or(usual).unwrap_or_default().into();
    let headers = lines
        .filter_map(|line| line.split_once(':'))
        .map(|(name, value)| (name.to_lowercase(), value.trim().to_owned()));
    Ok(Response {
        status: status.into(),
        reason,
        headers: headers.collect(),
        body,
        url: String::new(),
    })
}

fn config(call: &Call<'_>, request: &Request) -> String {
    let seconds = call.number("timeout").unwrap_or(10).max(1).to_string();
    let text = |name| call.filled(name).map(str::to_owned);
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
        ("cacert", text("ca_path")),
        ("cert", text("client_cert")),
        ("key", text("client_key")),
        ("unix-socket", text("unix_socket")),
        ("ciphers", Some(call.list("ciphers").join(":")).filter(|list| !list.is_empty())),
        ("noproxy", (call.choice("use_proxy") == Some(false)).then(|| "*".into())),
        ("header", Some("Expect:".into())),
    ];
    options.extend(
        request.headers.iter().map(|(name, value)| ("header", Some(format!("{name}: {value}")))),
    );
    let asks_for_gzip =
        request.headers.iter().any(|(name, _)| name.eq_ignore_ascii_case("accept-encoding"));
    let switches = [
        ("head", request.method == "HEAD"),
        ("insecure", call.choice("validate_certs") == Some(false)),
        ("anyauth", request.credentials.is_some() && !call.flag("force_basic_auth")),
        (
            "netrc-optional",
            request.credentials.is_none() && call.choice("use_netrc") != Some(false),
        ),
        ("compressed", asks_for_gzip && call.flag("decompress")),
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
