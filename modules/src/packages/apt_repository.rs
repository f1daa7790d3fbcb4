//! `apt_repository`.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use muster_inventory::Value;

use super::apt::lists::{RetryArgs, refresh};
use crate::arguments::{Presence, TextField, arguments, require_single_line};
use crate::catalogue::{Spec, module};
use crate::files::{Attributes, FileWriter, TextFile, join, with_line_end};
use crate::network::{HttpOptions, read_url};
use crate::{Call, Reply};

pub const APT_REPOSITORY: Spec =
    module!("apt_repository", AptRepositoryArgs, apt_repository).untested("`ppa:` sources");

arguments! {
    struct AptRepositoryArgs {
        repo: String,
        state: Presence = Presence::Present,
        mode: Option<Value>,
        filename: Option<String>,
        codename: Option<String>,
        #[aliases("update-cache")]
        update_cache: bool = true,
        retries: RetryArgs,
        validate_certs: Option<bool>,
        #[expect(dead_code, reason = "this module needs no Python")]
        install_python_apt: bool,
    }
}

/// Parses a line of a sources list. Returns the source with single spaces, and whether it is
/// enabled and not commented out.
fn source(line: &str) -> Option<(String, bool)> {
    let bare = line.trim_start().strip_prefix('#');
    let words: Vec<_> = bare.unwrap_or(line).split('#').next()?.split_whitespace().collect();
    ["deb", "deb-src"].contains(words.first()?).then(|| (words.join(" "), bare.is_none()))
}

/// Whether a source has an address and a suite, and also components unless the suite is a path.
fn is_complete(source: &str) -> bool {
    let (_, rest) = source.split_once(' ').unwrap_or_default();
    let after_options =
        if rest.starts_with('[') { rest.split_once("] ") } else { Some(("", rest)) };
    match after_options.unwrap_or_default().1.split(' ').collect::<Vec<_>>().as_slice() {
        [_address, suite, components @ ..] => suite.ends_with('/') == components.is_empty(),
        _ => false,
    }
}

async fn apt_repository(call: &Call<'_>, args: &AptRepositoryArgs) -> Result<Reply> {
    require_single_line!(args.repo)?;
    let _lock = call.lock("apt").await?;
    let repo = args.repo.as_str();
    let archive = match repo.strip_prefix("ppa:") {
        Some(archive) => Some(Ppa::new(call, args, archive).await?),
        None => None,
    };
    let line = archive.as_ref().map_or(repo.trim().to_owned(), Ppa::line);
    let (wanted, _) = source(&line)
        .filter(|(_, is_active)| *is_active)
        .filter(|(found, _)| !call.release().checks_fields_of_apt_source() || is_complete(found))
        .with_context(|| format!("Invalid repository string: {line}"))?;
    let name =
        archive.as_ref().map_or(suggested_name(&wanted), |archive| archive.file_name.clone());
    let edits = plan(call, args, &wanted, args.filename.non_empty().unwrap_or(&name)).await?;
    if let Some(archive) = archive.filter(|_| args.state.is_present() && !edits.is_empty()) {
        archive.install_key(call, HttpOptions::with_validate_certs(args.validate_certs)).await?;
    }
    let mut reply = Reply::new(false).with("repo", repo).with("state", args.state);
    for edit in &edits {
        reply.merge_changes(write(call, args, &edit.text, &edit.new, edit.appends).await?);
    }
    let paths_where = |predicate: fn(&&Edit) -> bool| {
        edits.iter().filter(predicate).map(|edit| &edit.text.info.path).collect::<Value>()
    };
    reply.set("sources_added", paths_where(|edit| edit.text.content.is_none()));
    reply.set("sources_removed", paths_where(|edit| edit.new.is_empty()));
    if !edits.is_empty()
        && args.update_cache
        && let Err(error) = refresh(call, &args.retries, Duration::ZERO).await
    {
        // The edits are undone, because a source that does not answer would break every later use
        // of apt.
        undo(call, edits).await?;
        return Err(error);
    }
    Ok(reply)
}

/// Restores the edited files. Each file gets its mode back too, because a source may hold a
/// password.
async fn undo(call: &Call<'_>, edits: Vec<Edit>) -> Result<()> {
    let originals: Vec<_> =
        edits.into_iter().map(|edit| (edit.text.info, edit.text.content)).collect();
    for (info, content) in originals {
        let text = call.open(&info.path).await?;
        match info.entry.zip(content) {
            Some((entry, old)) => {
                let writer = FileWriter::from(Attributes::default().with_mode(entry.mode()));
                text.save(call, &old, &writer).await?
            }
            None => text.remove(call).await?,
        };
    }
    Ok(())
}

struct Edit {
    text: TextFile,
    new: String,
    /// The source is new, and this file gets it.
    appends: bool,
}

/// The edits that add or remove the source `wanted`. A new source goes in the file `name`.list.
async fn plan(
    call: &Call<'_>,
    args: &AptRepositoryArgs,
    wanted: &str,
    name: &str,
) -> Result<Vec<Edit>> {
    let found = call.probe(call.script(include_str!("apt_sources.sh"))).await?;
    let file = format!("{name}.list");
    let target_file = if name.contains('/') { file } else { join(&found.text("folder"), &file) };
    let listed = found.text("files");
    let mut edits = Vec::new();
    let mut is_known = false;
    for path in listed.lines().filter(|path| *path != target_file).chain([target_file.as_str()]) {
        let text = call.open(path).await?;
        let mut new = String::new();
        for old in text.lines() {
            let is_active =
                source(&old).filter(|(found, _)| found == wanted).map(|(_, is_active)| is_active);
            is_known |= is_active.is_some();
            match is_active {
                Some(false) if args.state.is_present() => {
                    new += old.trim_start_matches(['#', ' ', '\t'])
                }
                Some(true) if !args.state.is_present() => {}
                _ => new += &old,
            }
        }
        let appends = path == target_file && args.state.is_present() && !is_known;
        if appends {
            new = format!("{}{wanted}\n", with_line_end(&new));
        }
        if new != text.or_empty() {
            edits.push(Edit { text, new, appends });
        }
    }
    Ok(edits)
}

/// Only the file that gets a new source takes the task's `mode`.
async fn write(
    call: &Call<'_>,
    args: &AptRepositoryArgs,
    text: &TextFile,
    new: &str,
    takes_mode: bool,
) -> Result<Reply> {
    if new.is_empty() {
        return text.remove(call).await;
    }
    let attributes = if takes_mode && args.mode.is_some() {
        Attributes::from_mode(args.mode.as_ref())?
    } else if text.content.is_none() {
        Attributes::default().with_mode(0o644)
    } else {
        Attributes::default()
    };
    text.save(call, new, &attributes.into()).await
}

fn sanitize_name(text: &str) -> String {
    text.split(|c: char| !c.is_ascii_alphanumeric())
        .filter(|part| !part.is_empty())
        .collect::<Vec<_>>()
        .join("_")
}

/// A file name for a source, made from its address without the scheme and credentials.
fn suggested_name(source: &str) -> String {
    let (_, rest) = source.split_once(' ').unwrap_or_default();
    let rest =
        rest.strip_prefix('[').and_then(|rest| rest.split_once(']')).map_or(rest, |(_, rest)| rest);
    let address = rest.split_whitespace().next().unwrap_or_default();
    // Of `tor+https://`, Ansible keeps the transport.
    let address = address.split_once("://").map_or(address.into(), |(scheme, rest)| {
        format!("{}{rest}", scheme.trim_end_matches(char::is_alphanumeric))
    });
    sanitize_name(address.split_once('@').map_or(&address, |(_, rest)| rest))
}

/// A PPA on Launchpad.
struct Ppa {
    owner: String,
    name: String,
    codename: String,
    file_name: String,
}

impl Ppa {
    async fn new(call: &Call<'_>, args: &AptRepositoryArgs, archive: &str) -> Result<Self> {
        let (owner, name) = archive.split_once('/').unwrap_or((archive, "ppa"));
        let codename = match args.codename.non_empty() {
            Some(codename) => codename.to_owned(),
            None => (call.probe(call.script("field release; cat /etc/os-release")).await?)
                .setting("release", "VERSION_CODENAME")
                .context("codename is needed, since the host names none")?,
        };
        let file_name = sanitize_name(&format!("ppa:{archive}_{codename}"));
        Ok(Self { owner: owner.into(), name: name.into(), codename, file_name })
    }

    fn line(&self) -> String {
        let Self { owner, name, codename, .. } = self;
        format!("deb https://ppa.launchpadcontent.net/{owner}/{name}/ubuntu {codename} main")
    }

    async fn install_key(&self, call: &Call<'_>, options: HttpOptions<'_>) -> Result<()> {
        const KEY_SERVER: &str = "https://keyserver.ubuntu.com/pks/lookup?op=get&options=mr";
        let Self { owner, name, file_name, .. } = self;
        let api = format!("https://api.launchpad.net/1.0/~{owner}/+archive/{name}");
        let metadata: serde_json::Value =
            serde_json::from_str(&read_url(call, options, &api).await?)?;
        let fingerprint =
            metadata["signing_key_fingerprint"].as_str().context("the PPA has no signing key")?;
        let armoured =
            read_url(call, options, &format!("{KEY_SERVER}&search=0x{fingerprint}")).await?;
        ensure!(
            armoured.contains("BEGIN PGP PUBLIC KEY"),
            "the key server does not have {fingerprint}"
        );
        FileWriter::from(Attributes::default().with_mode(0o644))
            .ensure_content(
                call,
                &format!("/etc/apt/trusted.gpg.d/{file_name}.asc"),
                armoured.into(),
            )
            .await
            .map(drop)
    }
}
