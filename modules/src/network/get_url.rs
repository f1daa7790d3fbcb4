//! `get_url`.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use muster_inventory::{Map, map};

use super::http::{Redirects, Request, read_url};
use super::options::{ClientArgs, HttpOptions, LoginArgs, TransportArgs};
use super::response::{Response, file_name};
use crate::arguments::{HostPath, TextField, arguments};
use crate::catalogue::{Spec, module};
use crate::files::{AttributeArgs, Content, Extra, FileWriter, PathInfo, base_name, join};
use crate::{Call, Reply};

pub const GET_URL: Spec = module!("get_url", GetUrlArgs, get_url).with_unsupported(&["use_gssapi"]);

arguments! {
    struct GetUrlArgs {
        url: String,
        dest: HostPath,
        tmp_dest: Option<HostPath>,
        force: bool,
        backup: bool,
        checksum: Option<String>,
        timeout: i64 = 10,
        headers: Option<Map>,
        transport: TransportArgs,
        #[aliases("username")]
        url_username: Option<String>,
        login: LoginArgs,
        client: ClientArgs,
        file_attributes: AttributeArgs,
    }
}

impl GetUrlArgs {
    fn http_options(&self) -> HttpOptions<'_> {
        HttpOptions {
            timeout: self.timeout,
            headers: self.headers.as_ref(),
            username: self.url_username.non_empty(),
            ..HttpOptions::from_args(&self.transport, &self.login, &self.client)
        }
    }
}

struct Checksum {
    algorithm: String,
    digits: String,
}

impl Checksum {
    async fn from_args(call: &Call<'_>, args: &GetUrlArgs) -> Result<Option<Self>> {
        let Some(text) = args.checksum.non_empty() else { return Ok(None) };
        let (algorithm, digits) = text
            .split_once(':')
            .context("The checksum parameter has to be in format <algorithm>:<checksum>")?;
        let algorithm = algorithm.to_lowercase();
        ensure!(
            ["md5", "sha1", "sha224", "sha256", "sha384", "sha512"].contains(&algorithm.as_str()),
            "the algorithm {algorithm} is not supported"
        );
        let digits = match digits.contains("://") {
            true => {
                let name = base_name(args.url.split(['?', '#']).next().unwrap_or_default());
                let list = read_url(call, args.http_options(), digits).await?;
                let reads_bsd = call.release().reads_bsd_checksum_lists();
                checksum_in_list(&list, name)
                    .or_else(|| checksum_in_bsd_list(&list, name).filter(|_| reads_bsd))
                    .with_context(|| {
                        format!("Unable to find a checksum for file '{name}' in '{digits}'")
                    })?
            }
            false => digits.to_owned(),
        };
        let digits: String =
            digits.to_lowercase().chars().filter(char::is_ascii_alphanumeric).collect();
        ensure!(
            !digits.is_empty() && digits.chars().all(|c| c.is_ascii_hexdigit()),
            "The checksum format is invalid"
        );
        Ok(Some(Self { algorithm, digits }))
    }

    async fn compute(&self, call: &Call<'_>, path: &str) -> Result<String> {
        // Downloads are large, and OpenSSL uses the processor's hashing instructions where
        // coreutils may not.
        const SUM: &str = r#"[ -f "$2" ] && [ -r "$2" ] || exit 0; field sum
            openssl dgst "-$1" -r <"$2" 2>/dev/null || { need "$1sum"; "$1sum" <"$2"; }"#;
        let found = call.probe(call.script(SUM).args([self.algorithm.as_str(), path])).await?;
        Ok(found.words("sum").into_iter().next().unwrap_or_default())
    }
}

fn checksum_in_list(list: &str, name: &str) -> Option<String> {
    if list.split_whitespace().count() == 1 {
        return Some(list.into());
    }
    let lines = list.lines().filter_map(|line| line.split_once(' '));
    lines
        .filter(|(_, file)| {
            let file = file.trim_start_matches([' ', '*']).trim_end();
            file.trim_start_matches("./") == name || file.trim_start_matches(['.', '/']) == name
        })
        .map(|(digits, _)| digits.into())
        .next()
}

/// Finds the line `ALGORITHM (name) = digits`.
fn checksum_in_bsd_list(list: &str, name: &str) -> Option<String> {
    list.lines().find_map(|line| {
        let (left, digits) = line.rsplit_once("= ")?;
        let file = left.split_once('(')?.1.trim_end().strip_suffix(')')?;
        (file == name).then(|| digits.into())
    })
}

async fn get_url(call: &Call<'_>, args: &GetUrlArgs) -> Result<Reply> {
    let started = Instant::now();
    let writer = FileWriter::from_args(&args.file_attributes, args.backup, None)?;
    let mut request = Request::new(call, args.http_options(), &args.url)?;
    let checksum = Checksum::from_args(call, args).await?;
    let info = call.inspect(&args.dest, Extra::Nothing).await?;
    ensure!(
        info.is_folder() || !info.path.ends_with('/'),
        "Destination {} does not exist",
        info.path.trim_end_matches('/')
    );
    let existing = info.entry.as_ref().filter(|_| !info.is_folder() && !args.force);
    match (existing, &checksum) {
        (Some(_), Some(checksum))
            if checksum.compute(call, &info.path).await? == checksum.digits =>
        {
            let reply = writer.attributes.apply(call, &info, true).await?;
            let message = if reply.is("changed") {
                "file already exists but file attributes changed"
            } else {
                "file already exists"
            };
            return Ok(with_common_fields(args, reply.with("msg", message), started));
        }
        (Some(entry), None) => request.only_if_newer_than(entry.modified.seconds)?,
        // HTTP caches are bypassed, because one may hold the same file whose checksum is wrong.
        (Some(_), Some(_)) => request.set_default_header("Cache-Control", "no-cache"),
        (None, _) if args.force => request.set_default_header("Cache-Control", "no-cache"),
        (None, _) => {}
    }
    let fetched = call.with_temporary_folder_in(args.tmp_dest.or_empty(), async |folder| {
        fetch(call, args, request, &join(folder, "download"), &info, checksum, &writer).await
    });
    Ok(with_common_fields(args, fetched.await?, started))
}

fn with_common_fields(args: &GetUrlArgs, reply: Reply, started: Instant) -> Reply {
    let mut common = map! {
        "url" => &args.url,
        "dest" => &args.dest,
        "elapsed" => started.elapsed().as_secs(),
    };
    common.retain(|name, _| !reply.values.contains_key(name));
    reply.with_all(common)
}

/// The file name for a download whose `dest` is a folder.
fn download_name(call: &Call<'_>, response: &Response) -> String {
    let disposition = response.header("content-disposition").unwrap_or_default();
    let suggested = response.parameter("content-disposition", "filename");
    let is_used = disposition.starts_with("attachment;")
        || call.release().takes_file_name_of_inline_download();
    match suggested.filter(|name| is_used && !name.is_empty()) {
        Some(name) => file_name(name).into(),
        None => file_name(&response.path()).into(),
    }
}

async fn fetch(
    call: &Call<'_>,
    args: &GetUrlArgs,
    mut request: Request<'_>,
    file: &str,
    info: &PathInfo,
    checksum: Option<Checksum>,
    writer: &FileWriter,
) -> Result<Reply> {
    match call.is_check() {
        true => request.method = "HEAD".into(),
        false => request.output_path = Some(file.into()),
    }
    let response = request.send(call, Redirects::Urllib).await?;
    let has_reason = call.release().get_url_failure_has_reason();
    let reply = match response.status {
        -1 if !has_reason => return Ok(Reply::failed(response.message())),
        304 => writer.attributes.apply(call, info, true).await?,
        200 if call.is_check() => Reply::new(true),
        200 => {
            if let Some(checksum) = checksum {
                let found = checksum.compute(call, file).await?;
                ensure!(
                    found == checksum.digits,
                    "The checksum for {} did not match {}; it was {found}.",
                    args.url,
                    checksum.digits
                );
            }
            let dest = if info.is_folder() {
                join(&info.path, &download_name(call, &response))
            } else {
                info.path.clone()
            };
            let dest = call.inspect(&dest, Extra::Checksum).await?;
            let mut reply =
                writer.converge_over_link(call, &dest, &Content::Remote(file.into())).await?;
            let sum = reply.values.shift_remove("checksum");
            reply.diffs.clear();
            reply.with("src", file).with("checksum_src", sum).with("checksum_dest", dest.sha1)
        }
        status => {
            let reason = if has_reason {
                format!(" with msg {}", response.message())
            } else {
                String::new()
            };
            return Ok(Reply::failed(format!("Request failed{reason}"))
                .with("response", response.message())
                .with("status_code", status));
        }
    };
    Ok(reply.with("msg", response.message()).with("status_code", response.status))
}
