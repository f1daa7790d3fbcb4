//! `apt_repository`.

use anyhow::{Context, Result, ensure};
use muster_inventory::{Value, map};

use super::apt::refresh;
use crate::catalogue::{Spec, module};
use crate::files::{Attributes, Text, Writing, ended};
use crate::network::read_url;
use crate::{Call, Reply};

pub const APT_REPOSITORY: Spec = module(
    "apt_repository",
    "repo! state:absent,present=present mode:raw filename codename update_cache|update-cache:bool=yes update_cache_retries:int=5 \
     update_cache_retry_max_delay:float=12 validate_certs:bool install_python_apt:bool",
    |call| Box::pin(apt_repository(call)),
)
.untried("`ppa:` sources");

const FOLDER: &str = "/etc/apt/sources.list.d";

/// A line's source with single spaces, and whether it is in force.
fn source(line: &str) -> Option<(String, bool)> {
    let bare = line.trim_start().strip_prefix('#');
    let words: Vec<_> = bare.unwrap_or(line).split('#').next()?.split_whitespace().collect();
    ["deb", "deb-src"].contains(words.first()?).then(|| (words.join(" "), bare.is_none()))
}

async fn apt_repository(call: &Call<'_>) -> Result<Reply> {
    call.single_lines(&["repo"])?;
    let _turn = call.take_turn("apt").await?;
    let (line, name) = match call.word("repo").strip_prefix("ppa:") {
        Some(archive) => personal_archive(call, archive).await?,
        None => (call.word("repo").trim().to_owned(), suggested_name(call.word("repo"))),
    };
    let (wanted, _) = source(&line)
        .filter(|(_, is_active)| *is_active)
        .with_context(|| format!("Invalid repository string: {line}"))?;
    let own = format!("{FOLDER}/{}.list", call.filled("filename").unwrap_or(&name));
    let mut paths: Vec<_> = call
        .walk(&[FOLDER, "-maxdepth", "1", "-name", "*.list"], false)
        .await?
        .into_iter()
        .map(|entry| entry.path)
        .collect();
    paths.retain(|path| *path != own);
    let (mut edits, mut is_known) = (Vec::<(Text, String)>::new(), false);
    for path in ["/etc/apt/sources.list".to_owned()].into_iter().chain(paths).chain([own.clone()]) {
        let (text, mut new) = (call.open(&path).await?, String::new());
        for old in text.lines() {
            let is_active =
                source(&old).filter(|(found, _)| *found == wanted).map(|(_, is_active)| is_active);
            is_known |= is_active.is_some();
            match is_active {
                Some(false) if call.is_wanted() => new += old.trim_start_matches(['#', ' ', '\t']),
                Some(true) if !call.is_wanted() => {}
                _ => new += &old,
            }
        }
        if path == own && call.is_wanted() && !is_known {
            new = ended(&new)
                + &line.split_once('#').map_or(format!("{wanted}\n"), |(_, comment)| {
                    format!("{wanted} # {}\n", comment.trim())
                });
        }
        if new != text.or_empty() {
            edits.push((text, new));
        }
    }
    let mut reply = Reply::new(false)
        .with_all(map! { "repo" => call.word("repo"), "state" => call.word("state") });
    for (text, new) in &edits {
        reply.absorb(write(call, text, new).await?);
    }
    let paths_where = |fits: fn(&(Text, String)) -> bool| {
        edits.iter().filter(|edit| fits(edit)).map(|(text, _)| &text.look.path).collect::<Value>()
    };
    reply.values.extend(map! { "sources_added" => paths_where(|(text, _)| text.content.is_none()), "sources_removed" => paths_where(|(_, new)| new.is_empty()) });
    if !edits.is_empty()
        && call.flag("update_cache")
        && let Err(error) = refresh(call).await
    {
        // A source that does not answer would break every later use of apt.
        for (path, old) in
            edits.into_iter().map(|(text, _)| (text.look.path, text.content)).collect::<Vec<_>>()
        {
            write(call, &call.open(&path).await?, &old.unwrap_or_default()).await?;
        }
        return Err(error);
    }
    Ok(reply)
}

async fn write(call: &Call<'_>, text: &Text, new: &str) -> Result<Reply> {
    if new.is_empty() {
        return text.remove(call).await;
    }
    let attributes = if call.has("mode") || text.content.is_some() {
        Attributes::of(call)?
    } else {
        Attributes::default().with_mode(0o644)
    };
    text.save(call, new, &attributes.into()).await
}

fn plain(text: &str) -> String {
    text.split(|c: char| !c.is_ascii_alphanumeric())
        .filter(|part| !part.is_empty())
        .collect::<Vec<_>>()
        .join("_")
}

/// From the address, without its scheme and credentials.
fn suggested_name(line: &str) -> String {
    let after_options = line.split_once(']').map_or(line, |(_, rest)| rest);
    let address = after_options
        .split_whitespace()
        .find(|word| !["deb", "deb-src"].contains(word))
        .unwrap_or_default();
    let address = address.split_once("://").map_or(address, |(_, rest)| rest);
    plain(address.split_once('@').map_or(address, |(_, rest)| rest))
}

/// The line and the file's name for a PPA, whose key it installs.
async fn personal_archive(call: &Call<'_>, archive: &str) -> Result<(String, String)> {
    let (owner, name) = archive.split_once('/').unwrap_or((archive, "ppa"));
    let release = call
        .probe(call.script("field release; cat /etc/os-release"))
        .await?
        .setting("release", "VERSION_CODENAME");
    let codename = call
        .filled("codename")
        .map(str::to_owned)
        .or(release)
        .context("codename is needed, since the host names none")?;
    let file = plain(&format!("ppa:{archive}_{codename}"));
    let key = format!("/etc/apt/trusted.gpg.d/{file}.asc");
    if call.is_wanted() && call.look(&key, crate::files::Also::Nothing).await?.entry.is_none() {
        let about: serde_json::Value = serde_json::from_str(
            &read_url(call, &format!("https://api.launchpad.net/1.0/~{owner}/+archive/{name}"))
                .await?,
        )?;
        let fingerprint =
            about["signing_key_fingerprint"].as_str().context("the PPA has no signing key")?;
        let armoured = read_url(
            call,
            &format!(
                "https://keyserver.ubuntu.com/pks/lookup?op=get&options=mr&search=0x{fingerprint}"
            ),
        )
        .await?;
        ensure!(
            armoured.contains("BEGIN PGP PUBLIC KEY"),
            "the key server does not have {fingerprint}"
        );
        Writing::from(Attributes::default().with_mode(0o644))
            .keep(call, &key, armoured.into())
            .await?;
    }
    Ok((
        format!("deb https://ppa.launchpadcontent.net/{owner}/{name}/ubuntu {codename} main"),
        file,
    ))
}
