//! JSON, YAML, base64 and hashes.

use anyhow::{Context, Result, bail, ensure};
use aws_lc_rs::digest;
use base64::Engine;
use base64::engine::GeneralPurpose;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE};
use md5::{Digest, Md5};
use muster_values::json::{self, JsonStyle};
use muster_values::yaml::{self, Flow, YamlStyle};
use muster_values::{Content, Map, Release, Value, bytes_of, text_from};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};

use crate::call::{Builtin, Call, builtin};
use crate::evaluate::resolve;

const JSON_OPTIONS: &str =
    "indent sort_keys * ensure_ascii separators vault_to_text preprocess_unsafe profile";
const YAML_OPTIONS: &str =
    "indent * width sort_keys default_flow_style explicit_start explicit_end vault_behavior";
const MAX_INDENT: usize = 100;

pub(crate) const FILTERS: &[Builtin] = &[
    builtin("to_json", JSON_OPTIONS, |call| {
        Ok(Value::Verbatim(to_json(call, None, false)?.into()))
    }),
    builtin("to_nice_json", JSON_OPTIONS, |call| {
        Ok(Value::Verbatim(to_json(call, Some(4), true)?.into()))
    }),
    builtin("tojson", "indent", to_html_safe_json),
    builtin("to_yaml", YAML_OPTIONS, |call| to_yaml(call, 2, Flow::Innermost)),
    builtin("to_nice_yaml", YAML_OPTIONS, |call| to_yaml(call, 4, Flow::Never)),
    builtin("from_json", "profile", |call| {
        check_profile(call)?;
        Value::parse_json(&call.text()?)
    }),
    builtin("from_yaml", "", |call| match call.input.as_str() {
        Some(text) => Ok(yaml::parse_yaml(text, "its input")?.value),
        None => Ok(call.input.clone()),
    })
    .taking_undefined(),
    builtin("from_yaml_all", "", |call| match call.input.as_str() {
        Some(text) => {
            Ok(yaml::parse_all(text, "its input")?.into_iter().map(|node| node.value).collect())
        }
        None if call.input.is_null() && call.release().has_consistent_filter_types() => {
            Ok(Vec::new().into())
        }
        None => Ok(call.input.clone()),
    })
    .taking_undefined(),
    builtin("b64encode", "encoding urlsafe", |call| {
        let text = call.text()?;
        let bytes = if is_utf16(call)? {
            text.encode_utf16().flat_map(u16::to_le_bytes).collect()
        } else {
            bytes_of(&text)
        };
        Ok(base64_alphabet(call)?.encode(bytes).into())
    }),
    builtin("b64decode", "encoding urlsafe", from_base64),
    builtin("urldecode", "", url_decode),
    builtin("urlencode", "", url_encode),
    builtin("hash", "hashtype", |call| hash(call, &call.string_or("hashtype", "sha1")?)),
    builtin("checksum", "", |call| hash(call, "sha1")),
    builtin("sha1", "", |call| hash(call, "sha1")),
    builtin("md5", "", |call| hash(call, "md5")),
    builtin("to_uuid", "namespace", to_uuid),
];

fn check_profile(call: &Call<'_>) -> Result<()> {
    call.require_release_for("profile", Release::V2_19)?;
    ensure!(call.string_or("profile", "tagless")? == "tagless", "the only profile is tagless");
    Ok(())
}

/// The input as plain data.
fn serializable(call: &Call<'_>) -> Result<Value> {
    let data = resolve(&call.input)?;
    let is_omit = |leaf: &Value| leaf == call.render.scope.omit();
    ensure!(
        !call.release().has_typed_templates()
            || !data.may_have(Content::Omit)
            || data.find_leaf(&is_omit).is_none(),
        "`omit` cannot be written; it is removed only from a template's final result"
    );
    Ok(data)
}

fn to_json(call: &Call<'_>, indent: Option<usize>, sort_keys: bool) -> Result<String> {
    check_profile(call)?;
    let indent = call.size("indent")?.or(indent);
    ensure!(indent.unwrap_or(0) <= MAX_INDENT, "indent is more than {MAX_INDENT}");
    let separators = match call.optional("separators").map(Value::as_list) {
        None => Some((if indent.is_some() { "," } else { ", " }, ": ")),
        Some(Some([item, key])) => item.as_str().zip(key.as_str()),
        Some(_) => None,
    };
    let style = JsonStyle {
        indent,
        sort_keys: call.flag_or("sort_keys", sort_keys),
        ascii_only: call.flag_or("ensure_ascii", true),
        separators: separators.context("separators must be two pieces of text")?,
        mark_unsafe: false,
    };
    json::to_json(&serializable(call)?, style)
}

fn to_html_safe_json(call: &Call<'_>) -> Result<Value> {
    let escape = |text: String, c: char| text.replace(c, &format!("\\u{:04x}", u32::from(c)));
    Ok("<>&'".chars().fold(to_json(call, None, true)?, escape).into())
}

fn to_yaml(call: &Call<'_>, indent: usize, flow: Flow) -> Result<Value> {
    call.require_release_for("vault_behavior", Release::V2_21)?;
    ensure!(
        call.string_or("vault_behavior", "decrypt")? == "decrypt",
        "the only vault_behavior that is supported is decrypt"
    );
    let defaults = YamlStyle::default();
    let style = YamlStyle {
        indent: Some(call.size("indent")?.unwrap_or(indent))
            .filter(|indent| (2..10).contains(indent))
            .unwrap_or(defaults.indent),
        width: call
            .integer("width")?
            .map_or(defaults.width, |width| width.try_into().unwrap_or(usize::MAX)),
        flow: call
            .optional("default_flow_style")
            .map_or(flow, |always| if always.is_true() { Flow::Always } else { Flow::Never }),
        sort_keys: call.flag_or("sort_keys", true),
        ..defaults
    };
    let text = yaml::to_yaml(&serializable(call)?, style)?;
    let is_block = !text.starts_with(['[', '{'])
        && (call.input.as_map().is_some() || call.input.as_list().is_some());
    let start = if !call.flag("explicit_start") {
        ""
    } else if is_block {
        "---\n"
    } else {
        "--- "
    };
    let end = if call.flag("explicit_end") && !text.ends_with("...\n") { "...\n" } else { "" };
    Ok(Value::Verbatim([start, &text, end].concat().into()))
}

fn base64_alphabet(call: &Call<'_>) -> Result<GeneralPurpose> {
    call.require_release_for("urlsafe", Release::V2_19)?;
    Ok(if call.flag("urlsafe") { BASE64_URL_SAFE } else { BASE64_STANDARD })
}

fn from_base64(call: &Call<'_>) -> Result<Value> {
    let bytes = base64_alphabet(call)?
        .decode(call.text()?.split_whitespace().collect::<String>())
        .ok()
        .context("not valid base64")?;
    let units = || bytes.as_chunks().0.iter().copied().map(u16::from_le_bytes).collect::<Vec<_>>();
    Ok(if is_utf16(call)? { String::from_utf16(&units())? } else { text_from(&bytes) }.into())
}

fn is_utf16(call: &Call<'_>) -> Result<bool> {
    match call.string_or("encoding", "utf-8")?.to_lowercase().replace('-', "").as_str() {
        "utf8" | "ascii" => Ok(false),
        "utf16le" => Ok(true),
        other => bail!("the encoding {other} is not supported"),
    }
}

fn url_decode(call: &Call<'_>) -> Result<Value> {
    let text = call.text()?.replace('+', " ");
    Ok(percent_decode_str(&text).decode_utf8_lossy().as_ref().into())
}

/// The characters that Python's `urllib.parse` encodes.
const ENCODED_IN_QUERY: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'_').remove(b'.').remove(b'-').remove(b'~');
/// What the `urlencode` filter encodes in text.
pub const ENCODED_IN_PATH: &AsciiSet = &ENCODED_IN_QUERY.remove(b'/');

fn url_encode(call: &Call<'_>) -> Result<Value> {
    let encode = |value: &Value, in_query: bool| -> String {
        let text = value.to_string();
        let bytes = bytes_of(&text);
        if in_query {
            percent_encode(&bytes, ENCODED_IN_QUERY).to_string().replace("%20", "+")
        } else {
            percent_encode(&bytes, ENCODED_IN_PATH).to_string()
        }
    };
    let input = resolve(&call.input)?;
    let pairs: Vec<(Value, Value)> = match &input {
        Value::Map(map) => Map::clone(map).into_iter().collect(),
        Value::List(items) | Value::Tuple(items) => {
            let pair = |item: &Value| match item.as_list() {
                Some([key, value]) => Ok((key.clone(), value.clone())),
                _ => bail!("expected text, a dictionary, or pairs of a key and a value"),
            };
            items.iter().map(pair).collect::<Result<_>>()?
        }
        other => return Ok(encode(other, false).into()),
    };
    let encoded = pairs.iter().map(|(key, value)| encode(key, true) + "=" + &encode(value, true));
    Ok(encoded.collect::<Vec<_>>().join("&").into())
}

fn hash(call: &Call<'_>, name: &str) -> Result<Value> {
    Ok(hex::encode(digest_of(&bytes_of(&call.text()?), name)?).into())
}

pub(super) fn digest_of(bytes: &[u8], name: &str) -> Result<Vec<u8>> {
    let algorithm = match name {
        "md5" => return Ok(Md5::digest(bytes).to_vec()),
        "sha1" => &digest::SHA1_FOR_LEGACY_USE_ONLY,
        "sha224" => &digest::SHA224,
        "sha256" => &digest::SHA256,
        "sha384" => &digest::SHA384,
        "sha512" => &digest::SHA512,
        "sha3_256" => &digest::SHA3_256,
        "sha3_384" => &digest::SHA3_384,
        "sha3_512" => &digest::SHA3_512,
        _ => bail!("unsupported hash type {name}"),
    };
    Ok(digest::digest(algorithm, bytes).as_ref().to_vec())
}

/// A version 5 UUID, in Ansible's own namespace by default.
fn to_uuid(call: &Call<'_>) -> Result<Value> {
    let namespace =
        call.string_or("namespace", "361E6D51-FAEC-444A-9079-341386DA8E2E")?.replace('-', "");
    let namespace = hex::decode(namespace)
        .ok()
        .filter(|bytes| bytes.len() == 16)
        .context("Invalid value for namespace: it is not a UUID")?;
    let name = bytes_of(&call.text()?);
    let sum = digest::digest(&digest::SHA1_FOR_LEGACY_USE_ONLY, &[namespace, name].concat());
    let mut id: [u8; 16] = *sum.as_ref().first_chunk().context("the hash is too short")?;
    id[6] = id[6] & 0x0F | 0x50;
    id[8] = id[8] & 0x3F | 0x80;
    Ok([&id[..4], &id[4..6], &id[6..8], &id[8..10], &id[10..]].map(hex::encode).join("-").into())
}
