//! `uri`.

use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use muster_inventory::{Map, Release, Value, bytes_of, map, read_bytes};
use percent_encoding::percent_decode_str;

use super::http::{Redirects, Request};
use super::multipart;
use super::options::{ClientArgs, HttpOptions, LoginArgs, TransportArgs};
use super::response::{Response, file_name};
use crate::arguments::{HostPath, TextField, arguments, at_most_one_of, choices};
use crate::catalogue::{Spec, module};
use crate::files::{AttributeArgs, Content, Extra, FileWriter, join};
use crate::{Call, Reply};

pub const URI: Spec =
    module!("uri", UriArgs, uri).with_unsupported(&["use_gssapi"]).without_check_mode();

arguments! {
    struct UriArgs {
        url: String,
        method: String = "GET",
        body: Option<Value>,
        body_format: BodyFormat = BodyFormat::Raw,
        src: Option<String>,
        remote_src: bool,
        dest: Option<HostPath>,
        return_content: bool,
        status_code: Vec<String> = "200",
        follow_redirects: FollowRedirects = FollowRedirects::Safe,
        creates: Option<HostPath>,
        removes: Option<HostPath>,
        timeout: i64 = 30,
        headers: Option<Map>,
        force: bool,
        transport: TransportArgs,
        #[aliases("user")]
        url_username: Option<String>,
        login: LoginArgs,
        ca_path: Option<HostPath>,
        unix_socket: Option<HostPath>,
        client: ClientArgs,
        file_attributes: AttributeArgs,
    }
}

choices! {
    enum BodyFormat {
        FormUrlencoded = "form-urlencoded",
        Json = "json",
        Raw = "raw",
        FormMultipart = "form-multipart",
    }
}

choices! {
    enum FollowRedirects {
        All = "all",
        None = "none",
        Safe = "safe",
        Urllib2 = "urllib2",
        No = "no",
        Yes = "yes",
    }
}

impl UriArgs {
    fn http_options(&self) -> HttpOptions<'_> {
        HttpOptions {
            timeout: self.timeout,
            headers: self.headers.as_ref(),
            username: self.url_username.non_empty(),
            ca_path: self.ca_path.as_deref(),
            unix_socket: self.unix_socket.as_deref(),
            ..HttpOptions::from_args(&self.transport, &self.login, &self.client)
        }
    }
}

async fn uri(call: &Call<'_>, args: &UriArgs) -> Result<Reply> {
    at_most_one_of!(args.body, args.src)?;
    if matches!(args.follow_redirects, FollowRedirects::Yes | FollowRedirects::No) {
        let what = "yes and no for follow_redirects in favour of all and none";
        call.release().require_not_removed(Release::V2_22, what)?;
    }
    for (path, skips_if_present, reason) in
        [(&args.creates, true, "exists"), (&args.removes, false, "does not exist")]
    {
        if let Some(path) = path.non_empty()
            && call.inspect(path, Extra::Nothing).await?.entry.is_some() == skips_if_present
        {
            return Ok(
                Reply::new(false).with("stdout", format!("skipped, since '{path}' {reason}"))
            );
        }
    }
    let started = Instant::now();
    let mut request = Request::new(call, args.http_options(), &args.url)?;
    let requested_url = request.url.clone();
    request.method = args.method.to_uppercase();
    ensure!(
        request.method.chars().all(|c| c.is_ascii_uppercase()),
        "Parameter 'method' needs to be a single word, like GET or POST."
    );
    request.body = body(call, args, &mut request).await?;
    if args.force {
        request.set_default_header("Cache-Control", "no-cache");
    }
    let redirects = match args.follow_redirects {
        FollowRedirects::Safe => Redirects::Safe,
        FollowRedirects::Urllib2 => Redirects::Urllib,
        FollowRedirects::All | FollowRedirects::Yes => Redirects::All,
        FollowRedirects::None | FollowRedirects::No => Redirects::None,
    };
    let expected = args
        .status_code
        .iter()
        .map(|code| code.trim().parse())
        .collect::<Result<Vec<i64>, _>>()
        .context("status_code")?;
    let (response, mut reply) = match args.dest.non_empty() {
        Some(dest) => {
            call.with_temporary_folder(async |folder| {
                save(call, args, request, redirects, &join(folder, "download"), dest, &expected)
                    .await
            })
            .await?
        }
        None => (request.send(call, redirects).await?, Reply::new(false)),
    };
    reply.values.extend(result_fields(&response));
    let location = response.header("location");
    if let Some(location) = location.and_then(|location| requested_url.join(location).ok()) {
        reply.set("location", location.as_str());
    }
    let is_redirected = response.status != -1 && response.url != requested_url.as_str();
    reply.set("redirected", is_redirected);
    reply.set("elapsed", started.elapsed().as_secs());
    if !is_redirected {
        reply.set("url", &args.url);
    }
    if args.return_content {
        reply.set("content", response.text());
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
    args: &UriArgs,
    mut request: Request<'_>,
    redirects: Redirects,
    file: &str,
    dest: &str,
    expected: &[i64],
) -> Result<(Response, Reply)> {
    let info = call.inspect(dest, Extra::Nothing).await?;
    if let Some(entry) = info.entry.as_ref().filter(|_| !info.is_folder() && !args.force) {
        request.only_if_newer_than(entry.modified.seconds)?;
    }
    let mut response =
        Request { output_path: Some(file.into()), ..request }.send(call, redirects).await?;
    if args.return_content || is_json(&response) {
        response.body = call.inspect(file, Extra::Content).await?.content.unwrap_or_default();
    }
    let dest = if info.is_folder() { join(dest, &download_name(&response)) } else { dest.into() };
    if response.status == 304 || !expected.contains(&response.status) {
        return Ok((response, Reply::new(false).with("path", dest)));
    }
    let writer = FileWriter::from_args(&args.file_attributes, false, None)?;
    let dest_info = call.inspect(&dest, Extra::Checksum).await?;
    let saved = writer.converge_over_link(call, &dest_info, &Content::Remote(file.into())).await?;
    Ok((response, saved.with("changed", true).with("path", dest)))
}

/// The file name for a download whose `dest` is a folder.
fn download_name(response: &Response) -> String {
    match response.parameter("content-disposition", "filename").filter(|name| !name.is_empty()) {
        Some(name) => file_name(name).into(),
        None => {
            let path = response.path();
            file_name(&percent_decode_str(path.trim_end_matches('/')).decode_utf8_lossy()).into()
        }
    }
}

fn is_json(response: &Response) -> bool {
    let kind = response
        .header("content-type")
        .and_then(|kind| kind.split([';', ',']).next())
        .unwrap_or_default()
        .trim()
        .to_lowercase();
    ["/json", "+json", "/javascript"].iter().any(|end| kind.ends_with(end))
}

fn result_fields(response: &Response) -> Map {
    let mut fields = Map::new();
    for (name, value) in &response.headers {
        let earlier = fields
            .get(name.replace('-', "_").as_str())
            .map(|earlier| format!("{earlier}, "))
            .unwrap_or_default();
        fields.insert(name.replace('-', "_").into(), (earlier + value).into());
    }
    if response.is_success() {
        let pairs = || response.cookies.iter();
        let cookies: Map = pairs().map(|(name, value)| (name.into(), value.into())).collect();
        let joined: Vec<_> = pairs().map(|(name, value)| format!("{name}={value}")).collect();
        fields.extend(map! { "cookies" => cookies, "cookies_string" => joined.join("; ") });
    }
    // A server's headers must not pass for the task's own outcome.
    fields.retain(|name, _| {
        !["changed", "failed", "skipped", "rc"].contains(&name.to_string().as_str())
    });
    fields.extend(
        map! { "status" => response.status, "msg" => response.message(), "url" => &response.url },
    );
    if is_json(response)
        && let Ok(json) = Value::parse_json(&response.text())
    {
        fields.insert("json".into(), json);
    }
    fields
}

async fn body(
    call: &Call<'_>,
    args: &UriArgs,
    request: &mut Request<'_>,
) -> Result<Option<Vec<u8>>> {
    let format = args.body_format;
    match format {
        BodyFormat::Json => request.set_default_header("Content-Type", "application/json"),
        BodyFormat::FormUrlencoded => {
            request.set_default_header("Content-Type", "application/x-www-form-urlencoded")
        }
        _ => {}
    }
    if let Some(src) = args.src.non_empty() {
        return Ok(Some(read_file(call, src, args.remote_src).await?));
    }
    let body = args.body.as_ref().unwrap_or(&Value::Null);
    let text = match (format, body.as_str()) {
        (BodyFormat::FormMultipart, _) => {
            return multipart::body(call, request, body, args.remote_src).await.map(Some);
        }
        (_, Some(text)) => text.to_owned(),
        // As in Ansible, even no body at all is sent as JSON's null.
        (BodyFormat::Json, None) => body.to_python_json()?,
        _ if body.is_null() => return Ok(None),
        (BodyFormat::FormUrlencoded, None) => form(body)?,
        _ => bail!("body is {}, so body_format must be json or form-urlencoded", body.kind()),
    };
    Ok(Some(bytes_of(&text)))
}

/// Encodes a form. `fields` is a dictionary or a list of pairs. A value that is a list repeats its
/// field, and null leaves it out.
fn form(fields: &Value) -> Result<String> {
    const INVALID_FORM: &str = "a form-urlencoded body must be a dictionary or a list of pairs";
    let mut pairs: Vec<(&Value, &Value)> = fields.as_map().into_iter().flatten().collect();
    if fields.as_map().is_none() {
        for pair in fields.as_list().context(INVALID_FORM)? {
            let Some([name, value]) = pair.as_list() else { bail!(INVALID_FORM) };
            pairs.push((name, value));
        }
    }
    let mut form = url::form_urlencoded::Serializer::new(String::new());
    for (name, values) in pairs {
        for value in values.one_or_many().iter().filter(|value| !value.is_null()) {
            form.append_pair(&name.to_string(), &value.to_string());
        }
    }
    Ok(form.finish())
}

pub(super) async fn read_file(call: &Call<'_>, name: &str, remote_src: bool) -> Result<Vec<u8>> {
    if remote_src {
        let path = call.host_path(name).await?;
        let content = call.inspect(&path, Extra::Content).await?.content;
        content.with_context(|| format!("Unable to open source file {name}"))
    } else {
        read_bytes(&call.vars().find_file("files", name)?)
    }
}
