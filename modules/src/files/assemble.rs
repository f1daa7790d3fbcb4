//! `assemble`.

use anyhow::{Context, Result, ensure};
use muster_inventory::{bytes_of, sorted_names};

use super::look::{Also, base_name, join};
use super::put::Inheritance;
use super::{Content, Writing, read_source};
use crate::catalogue::{Spec, module};
use crate::digest::sha1;
use crate::{Call, Reply};

pub const ASSEMBLE: Spec = module(
    "assemble",
    "src! dest:path! delimiter backup:bool remote_src:bool=yes regexp ignore_hidden:bool validate decrypt:bool=yes follow:bool +files",
    |call| Box::pin(assemble(call)),
)
.without_check_mode();

async fn assemble(call: &Call<'_>) -> Result<Reply> {
    let pattern = call.regex("regexp")?;
    let is_wanted = |name: &str| {
        !(call.flag("ignore_hidden") && name.starts_with('.'))
            && pattern.as_ref().is_none_or(|pattern| pattern.is_match(name).unwrap_or(false))
    };
    let mut fragments = Vec::new();
    if call.flag("remote_src") {
        let src = call.host_path(call.word("src")).await?;
        let look = call.look(&src, Also::Nothing).await?;
        ensure!(
            look.is_folder(),
            "Source ({src}) {}",
            if look.entry.is_some() { "is not a directory" } else { "does not exist" }
        );
        let mut paths: Vec<_> = call
            .walk_whole(&[&join(&src, ""), "-maxdepth", "1", "-type", "f"], true)
            .await?
            .into_iter()
            .map(|entry| entry.path)
            .collect();
        paths.sort();
        for path in paths.iter().filter(|path| is_wanted(base_name(path))) {
            fragments.extend(call.look(path, Also::Content).await?.content);
        }
    } else {
        let folder = call.vars().find_file("files", call.word("src"))?;
        for name in sorted_names(&folder)?
            .iter()
            .filter(|name| is_wanted(name) && folder.join(name).is_file())
        {
            fragments.push(read_source(call, &folder.join(name))?);
        }
    }
    let mut delimiter = unescape(call.word("delimiter"))?;
    // For the controller's fragments, Ansible adds a line end even to a delimiter that has one.
    let is_ended = delimiter.ends_with(b"\n") && call.flag("remote_src");
    delimiter.extend((!delimiter.is_empty() && !is_ended).then_some(b'\n'));
    let mut whole = Vec::new();
    for (index, fragment) in fragments.iter().enumerate() {
        whole.extend(fragment);
        if index + 1 < fragments.len() {
            whole.extend((!fragment.ends_with(b"\n")).then_some(b'\n'));
            whole.extend(&delimiter);
        }
    }
    let look = call.look(call.word("dest"), Also::Checksum).await?;
    let mut writing = Writing::of(call)?;
    let follow = call.flag("follow");
    let reply = if call.flag("remote_src") && !follow && look.sha1 == Some(sha1(&whole)) {
        // Here a link that leads to the right content stays.
        let settled = writing.attributes.settle(call, &look, false).await?;
        let sums = Content::Bytes(whole).checksums(call, None).await?;
        settled.with("dest", &look.path).with("checksum", sums.0).with("md5sum", sums.1)
    } else {
        if call.flag("remote_src") {
            writing.inheritance = Inheritance::LinkTarget;
        }
        writing.converge(call, &look, follow, &Content::Bytes(whole)).await?
    };
    Ok(reply.with("src", call.word("src")).with("msg", "OK"))
}

/// The escapes of a Python bytes literal.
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
