//! `uri`.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use muster_inventory::{Map, Value, bytes_of, map, read_bytes, text_from};

use super::http::{Request, Response};
use crate::catalogue::{Spec, module};
use crate::digest::random_word;
use crate::files::{Also, Content, Writing, base_name, join};
use crate::{Call, Reply};

pub const URI: Spec = module(
    "uri",
    "url! method=GET body:raw body_format:form-urlencoded,json,raw,form-multipart=raw src remote_src:bool dest:path \
     return_content:bool status_code:list=200 follow_redirects:all,none,safe,urllib2,no,yes=safe creates:path removes:path \
     timeout:int=30 headers:dict force:bool use_proxy:bool validate_certs:bool url_username|user url_password|password:secret \
     force_basic_auth:bool client_cert:path client_key:path ca_path:path unix_socket:path http_agent unredirected_headers:list \
     use_netrc:bool ciphers:list decompress:bool=yes +files",
    |call| Box::pin(uri(call)),
)
.lacking("use_gssapi")
.without_check_mode();

async fn uri(call: &Call<'_>) -> Result<Reply> {
    call.at_most_one_of(&["body", "src"])?;
    for (name, stops_if_there, why) in
        [("creates", true, "exists"), ("removes", false, "does not exist")]
    {
        if let Some(path) = call.filled(name)
            && call.look(path, Also::Nothing).await?.entry.is_some() == stops_if_there
        {
            return Ok(Reply::new(false).with("stdout", format!("skipped, since '{path}' {why}")));
        }
    }
    let (started, mut request) = (Instant::now(), Request::new(call, call.word("url"))?);
    let asked = request.url.to_string();
    request.method = call.word("method").to_uppercase();
    ensure!(
        request.method.chars().all(|c| c.is_ascii_uppercase()),
        "Parameter 'method' needs to be a single word, like GET or POST."
    );
    request.body = body(call, &mut request).await?;
    let follows = match call.word("follow_redirects") {
        "safe" => ["GET", "HEAD"].contains(&request.method.as_str()),
        choice => !choice.starts_with("no"),
    };
    let expected = call
        .list("status_code")
        .iter()
        .map(|code| code.trim().parse())
        .collect::<Result<Vec<i64>, _>>()
        .context("status_code")?;
    let (response, mut reply) = match call.filled("dest") {
        Some(dest) => {
            call.with_temporary_folder(async |folder| {
                save(call, request, follows, &join(folder, "download"), dest, &expected).await
            })
            .await?
        }
        None => (request.send(call, follows).await?, Reply::new(false)),
    };
    reply.values.extend(description(&response));
    reply.values.extend(map! { "redirected" => response.status != -1 && response.url != asked, "elapsed" => started.elapsed().as_secs() });
    if response.url == asked || response.status == -1 {
        reply.set("url", call.word("url"));
    }
    if call.flag("return_content") {
        reply.set("content", text_from(&response.body));
    }
    if !expected.contains(&response.status) {
        let message = format!(
            "Status code was {} and not {}: {}",
            response.status,
            Value::from_iter(expected),
            response.message()
        );
        return Ok(reply.with("failed", true).with("msg", message));
    }
    Ok(reply)
}

async fn save(
    call: &Call<'_>,
    mut request: Request,
    follows: bool,
    file: &str,
    dest: &str,
    expected: &[i64],
) -> Result<(Response, Reply)> {
    let look = call.look(dest, Also::Nothing).await?;
    if let Some(entry) = look.entry.as_ref().filter(|_| !look.is_folder() && !call.flag("force")) {
        request.only_if_newer_than(entry.modified.seconds)?;
    }
    let mut response = Request { into: Some(file.into()), ..request }.send(call, follows).await?;
    if response.status == 304 || !expected.contains(&response.status) {
        return Ok((response, Reply::new(false).with("path", dest)));
    }
    if call.flag("return_content") || is_json(&response) {
        response.body = call.look(file, Also::Content).await?.content.unwrap_or_default();
    }
    let dest = if look.is_folder() { join(dest, &response.file_name()) } else { dest.into() };
    let saved = Writing::of(call)?
        .converge_over_link(
            call,
            &call.look(&dest, Also::Checksum).await?,
            &Content::Remote(file.into()),
        )
        .await?;
    Ok((response, saved.with("changed", true).with("path", dest)))
}

fn is_json(response: &Response) -> bool {
    let kind = response
        .header("content-type")
        .and_then(|kind| kind.split(';').next())
        .unwrap_or_default()
        .trim()
        .to_lowercase();
    ["/json", "+json", "/javascript"].iter().any(|end| kind.ends_with(end))
}

fn description(response: &Response) -> Map {
    let mut all = Map::new();
    for (name, value) in &response.headers {
        let earlier = all
            .get(name.replace('-', "_").as_str())
            .map(|earlier| format!("{earlier}, "))
            .unwrap_or_default();
        all.insert(name.replace('-', "_").into(), (earlier + value).into());
    }
    let cookies = response
        .headers
        .iter()
        .filter(|(name, _)| name == "set-cookie")
        .filter_map(|(_, value)| value.split(';').next()?.split_once('='));
    let cookies: Map = cookies.map(|(name, value)| (name.into(), value.into())).collect();
    let joined = cookies
        .iter()
        .map(|(name, value)| format!("{name}={value}"))
        .collect::<Vec<_>>()
        .join("; ");
    if (200..300).contains(&response.status) {
        all.extend(map! { "cookies" => cookies, "cookies_string" => joined });
    }
    // A server's headers must not pass for the task's own outcome.
    all.retain(|name, _| {
        !["changed", "failed", "skipped", "rc"].contains(&name.to_string().as_str())
    });
    all.extend(
        map! { "status" => response.status, "msg" => response.message(), "url" => &response.url },
    );
    all.extend(
        serde_json::from_slice(&response.body)
            .ok()
            .filter(|_| is_json(response))
            .map(|json| ("json".into(), Value::from_json(json))),
    );
    all
}

async fn body(call: &Call<'_>, request: &mut Request) -> Result<Option<Vec<u8>>> {
    const FORM: &str = "application/x-www-form-urlencoded";
    if let Some(src) = call.filled("src") {
        return Ok(Some(read_file(call, src).await?));
    }
    if call.word("body_format") == "json" {
        request.suggest("Content-Type", "application/json");
    }
    let Some(body) = call.value("body") else { return Ok(None) };
    let text = match (call.word("body_format"), body.as_str()) {
        ("form-multipart", _) => return multipart(call, request, body).await.map(Some),
        ("json", None) => body.to_python_json()?,
        ("form-urlencoded", None) => {
            let listed = body
                .as_list()
                .unwrap_or_default()
                .iter()
                .filter_map(|pair| Some((pair.as_list()?.first()?, pair.as_list()?.get(1)?)));
            let pairs = body.as_map().into_iter().flatten().chain(listed);
            let pairs = pairs.flat_map(|(name, values)| {
                values.one_or_many().iter().map(move |value| (name.to_string(), value.to_string()))
            });
            url::form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish()
        }
        _ => body.to_string(),
    };
    request.suggest("Content-Type", FORM);
    Ok(Some(bytes_of(&text)))
}

async fn read_file(call: &Call<'_>, name: &str) -> Result<Vec<u8>> {
    match call.flag("remote_src") {
        true => call
            .look(&call.host_path(name).await?, Also::Content)
            .await?
            .content
            .with_context(|| format!("Unable to open source file {name}")),
        false => read_bytes(&call.vars().find_file("files", name)?),
    }
}

async fn multipart(call: &Call<'_>, request: &mut Request, fields: &Value) -> Result<Vec<u8>> {
    let (boundary, mut body) = (random_word()?, Vec::new());
    for (name, field) in fields.as_map().context("a form-multipart body must be a dictionary")? {
        let file = field.get("filename").map(ToString::to_string);
        let content = match (field.get("content"), &file) {
            (None, Some(file)) => read_file(call, file).await?,
            (content, _) => bytes_of(&content.unwrap_or(field).to_string()),
        };
        let kind = field.get("mime_type").map_or_else(
            || if file.is_some() { "application/octet-stream" } else { "text/plain" }.into(),
            ToString::to_string,
        );
        let file =
            file.map(|file| format!("; filename=\"{}\"", base_name(&file))).unwrap_or_default();
        body.extend(format!("--{boundary}\r\nContent-Disposition: form-data; name=\"{name}\"{file}\r\nContent-Type: {kind}\r\n\r\n").bytes());
        body.extend(content.into_iter().chain(*b"\r\n"));
    }
    request.suggest("Content-Type", &format!("multipart/form-data; boundary={boundary}"));
    Ok([body, format!("--{boundary}--\r\n").into_bytes()].concat())
}
