//! `assemble`.

use anyhow::{Context, Result, ensure};
use muster_inventory::{bytes_of, sorted_names};

use super::path_info::{Extra, base_name, join};
use super::put::Inheritance;
use super::{AttributeArgs, Content, FileWriter, read_source, registered_diff};
use crate::arguments::{HostPath, TextField, arguments, named};
use crate::catalogue::{Spec, module};
use crate::digest::sha1;
use crate::{Call, Reply};

pub const ASSEMBLE: Spec = module!("assemble", AssembleArgs, assemble);

arguments! {
    struct AssembleArgs {
        src: String,
        dest: HostPath,
        delimiter: Option<String>,
        backup: bool,
        remote_src: bool = true,
        regexp: Option<String>,
        ignore_hidden: bool,
        validate: Option<String>,
        decrypt: bool = true,
        follow: bool,
        file_attributes: AttributeArgs,
    }
}

async fn assemble(call: &Call<'_>, args: &AssembleArgs) -> Result<Reply> {
    if call.is_check() && !call.release().assembles_in_check_mode() {
        return Ok(Reply::without_check_mode("assemble"));
    }
    let pattern = named!(args.regexp).regex()?;
    let is_included = |name: &str| {
        !(args.ignore_hidden && name.starts_with('.'))
            && pattern.as_ref().is_none_or(|pattern| pattern.is_match(name).unwrap_or(false))
    };
    let mut fragments = Vec::new();
    if args.remote_src {
        let src = call.host_path(&args.src).await?;
        let info = call.inspect(&src, Extra::Nothing).await?;
        ensure!(
            info.is_folder(),
            "Source ({src}) {}",
            if info.entry.is_some() { "is not a directory" } else { "does not exist" }
        );
        let entries =
            call.walk_strict(&[&join(&src, ""), "-maxdepth", "1", "-type", "f"], true).await?;
        let mut paths: Vec<_> = entries.into_iter().map(|entry| entry.path).collect();
        paths.sort();
        for path in paths.iter().filter(|path| is_included(base_name(path))) {
            fragments.extend(call.inspect(path, Extra::Content).await?.content);
        }
    } else {
        let folder = call.vars().find_file("files", &args.src)?;
        let names = sorted_names(&folder)?;
        for name in names.iter().filter(|name| is_included(name) && folder.join(name).is_file()) {
            fragments.push(read_source(call, &folder.join(name), args.decrypt)?);
        }
    }
    let mut delimiter = unescape(args.delimiter.or_empty())?;
    // For the controller's fragments, Ansible adds a line end even to a delimiter that has one.
    let has_line_end = delimiter.ends_with(b"\n") && args.remote_src;
    delimiter.extend((!delimiter.is_empty() && !has_line_end).then_some(b'\n'));
    let mut assembled = Vec::new();
    for (index, fragment) in fragments.iter().enumerate() {
        assembled.extend(fragment);
        if index + 1 < fragments.len() {
            assembled.extend((!fragment.ends_with(b"\n")).then_some(b'\n'));
            assembled.extend(&delimiter);
        }
    }
    let info = call.inspect(&args.dest, Extra::Checksum).await?;
    let mut writer =
        FileWriter::from_args(&args.file_attributes, args.backup, args.validate.as_deref())?;
    let follow = args.follow;
    let mut reply = if args.remote_src && !follow && info.sha1 == Some(sha1(&assembled)) {
        // In this case a link whose target has the right content is not replaced.
        let updated = writer.attributes.apply(call, &info, false).await?;
        let (sha1_sum, md5_sum) = Content::Bytes(assembled).checksums(call, None).await?;
        updated.with("dest", &info.path).with("checksum", sha1_sum).with("md5sum", md5_sum)
    } else {
        if args.remote_src {
            writer.inheritance = Inheritance::LinkTarget;
        }
        writer.converge(call, &info, follow, &Content::Bytes(assembled)).await?
    };
    if let Some(diff) = reply.diffs.first().filter(|_| !args.remote_src && call.task.diff) {
        let before = diff.before.as_deref();
        reply.set("diff", registered_diff::for_copy(&diff.path, &args.src, before, &diff.after));
    }
    Ok(reply.with("src", &args.src).with("msg", "OK"))
}

/// Decodes the escapes of a Python bytes literal.
pub(super) fn unescape(text: &str) -> Result<Vec<u8>> {
    const LETTERS: &str = "abtnvfr";
    let mut bytes = Vec::new();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once('\\') {
        bytes.extend(bytes_of(before));
        let next = after.chars().next().context("delimiter ends with a backslash")?;
        let (byte, length) = match next {
            '\n' => (None, 1),
            '\\' | '\'' | '"' => (u8::try_from(next).ok(), 1),
            'x' => {
                let byte = after.get(1..3).and_then(|digits| u8::from_str_radix(digits, 16).ok());
                (Some(byte.context(r"delimiter has a \x without two digits")?), 3)
            }
            '0'..='7' => {
                let length = after.chars().take(3).take_while(|c| c.is_digit(8)).count();
                (Some(u16::from_str_radix(&after[..length], 8)?.to_le_bytes()[0]), length)
            }
            // These letters stand for the bytes 7 to 13, in this order.
            _ => match LETTERS.chars().zip(7..).find(|(letter, _)| *letter == next) {
                Some((_, byte)) => (Some(byte), 1),
                None => (Some(b'\\'), 0),
            },
        };
        bytes.extend(byte);
        rest = &after[length..];
    }
    bytes.extend(bytes_of(rest));
    Ok(bytes)
}
