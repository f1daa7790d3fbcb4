//! `uri`'s `form-multipart` bodies.

use anyhow::{Context, Result, bail};
use muster_inventory::{Value, bytes_of};

use super::http::Request;
use super::uri::read_file;
use crate::Call;
use crate::digest::random_hex;
use crate::files::base_name;

/// Python's MIME types for common file extensions. Python ignores a compressor's extension, such as
/// `.gz`.
const MIME_TYPES: &[(&str, &str)] = &[
    ("css", "text/css"),
    ("csv", "text/csv"),
    ("gif", "image/gif"),
    ("htm", "text/html"),
    ("html", "text/html"),
    ("jpeg", "image/jpeg"),
    ("jpg", "image/jpeg"),
    ("json", "application/json"),
    ("pdf", "application/pdf"),
    ("png", "image/png"),
    ("svg", "image/svg+xml"),
    ("tar", "application/x-tar"),
    ("tgz", "application/x-tar"),
    ("txt", "text/plain"),
    ("xml", "application/xml"),
    ("zip", "application/zip"),
];

/// Builds the multipart body. It also sets the request's `Content-Type`, which must name the
/// boundary.
pub(super) async fn body(
    call: &Call<'_>,
    request: &mut Request<'_>,
    fields: &Value,
    remote_src: bool,
) -> Result<Vec<u8>> {
    let fields = fields.as_map().context("a form-multipart body must be a dictionary")?;
    let mut fields: Vec<_> = fields.iter().map(|(name, field)| (name.to_string(), field)).collect();
    fields.sort_by(|left, right| left.0.cmp(&right.0));
    let boundary = random_hex()?;
    let mut body = Vec::new();
    for (name, field) in fields {
        let non_empty =
            |key: &str| field.get(key).filter(|value| value.is_true()).map(ToString::to_string);
        let file = non_empty("filename");
        let content = match (field.as_str(), non_empty("content"), &file) {
            (Some(text), ..) => bytes_of(text),
            (_, Some(content), _) => bytes_of(&content),
            (_, None, Some(file)) => read_file(call, file, remote_src).await?,
            _ => bail!("the field {name} must be text, or a dictionary with filename or content"),
        };
        let default_type = match field.as_str() {
            Some(_) => "text/plain",
            None => file.as_deref().and_then(mime_type_of).unwrap_or("application/octet-stream"),
        };
        let kind = non_empty("mime_type").unwrap_or_else(|| default_type.into());
        let mut disposition = format!("form-data; name={}", quoted(&name));
        if let Some(file) = &file {
            disposition += &format!("; filename={}", quoted(base_name(file)));
        }
        let head = format!("Content-Type: {kind}\r\nContent-Disposition: {disposition}");
        body.extend(format!("--{boundary}\r\n{head}\r\n\r\n").bytes());
        body.extend(content);
        body.extend(b"\r\n");
    }
    body.extend(format!("--{boundary}--\r\n").bytes());
    request.remove_header("Content-Type");
    request
        .set_default_header("Content-Type", &format!("multipart/form-data; boundary={boundary}"));
    Ok(body)
}

fn mime_type_of(file: &str) -> Option<&'static str> {
    let file = file.to_lowercase();
    let extension = file.rsplit('.').find(|extension| !["gz", "bz2", "xz"].contains(extension))?;
    MIME_TYPES.iter().find(|(known, _)| *known == extension).map(|(_, kind)| *kind)
}

fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\"").replace(['\r', '\n'], " "))
}
