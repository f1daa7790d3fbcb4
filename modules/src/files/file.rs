//! `file`.

use std::collections::HashSet;

use anyhow::{Context, Result, bail, ensure};
use jiff::fmt::strtime;
use muster_inventory::map;

use super::look::{Also, Entry, Kind, Look, PATHS_AT_ONCE, Time};
use super::registered_diff::States;
use super::{Attributes, links};
use crate::catalogue::{Spec, module};
use crate::program::words;
use crate::{Call, Reply};

pub const FILE: Spec = module(
    "file",
    "path|dest|name:path! state:absent,directory,file,hard,link,touch src:path recurse:bool force:bool follow:bool=yes \
     modification_time modification_time_format=%Y%m%d%H%M.%S access_time access_time_format=%Y%m%d%H%M.%S +files",
    |call| Box::pin(file(call)),
);

async fn file(call: &Call<'_>) -> Result<Reply> {
    let path = call.word("path");
    if path.is_empty() {
        ensure!(!call.is_wanted(), "the path is empty");
        return Ok(Reply::new(false).with("path", path).with("state", "absent"));
    }
    let look = call.look(path, Also::Nothing).await?;
    let state = match (call.text("state"), look.state()) {
        (Some(state), _) => state,
        (None, "absent") if call.flag("recurse") => "directory",
        (None, "absent") => "file",
        (None, state) => state,
    };
    ensure!(
        !call.flag("recurse") || state == "directory",
        "recurse option requires state to be 'directory'"
    );
    ensure!(
        call.filled("src").is_none() || ["link", "hard"].contains(&state),
        "src option requires state to be 'link' or 'hard'"
    );
    if state == "absent" {
        return remove(call, &look).await;
    }
    let attributes = Attributes::of(call)?;
    let made = match state {
        "link" => links::symbolic(call, &look).await?,
        "hard" => return links::hard(call, look, &attributes).await,
        "directory" => make_folder(call, &look, &attributes).await?,
        "touch" if look.own().is_none() => {
            // A bad owner must not leave a file behind with the wrong one.
            attributes.numbered(call).await?;
            call.apply(call.script(r#": >>"$1""#).args([path])).await.map(|_| true)?
        }
        "touch" if look.entry.is_none() => bail!("{path} is a link that leads nowhere"),
        "touch" => false,
        _ => match look.seen(call.flag("follow")).map_or("absent", Entry::state) {
            "file" | "hard" => false,
            found => {
                return Ok(Reply::failed(format!("file ({path}) is {found}, cannot continue"))
                    .with("path", path)
                    .with("state", found));
            }
        },
    };
    let look = match look
        .link
        .as_ref()
        .filter(|_| call.flag("follow") && ["directory", "file"].contains(&state))
    {
        Some(link) => call.look(&link.real, Also::Nothing).await?,
        None => look,
    };
    let path = look.path.clone();
    let mut reply = finish(call, look, made, state, &attributes).await?;
    reply.set(if ["link", "touch"].contains(&state) { "dest" } else { "path" }, path);
    reply.values.extend(call.text("src").map(|src| ("src".into(), src.into())));
    Ok(reply)
}

/// Sets the attributes and times of what is now there.
pub(super) async fn finish(
    call: &Call<'_>,
    mut look: Look,
    made: bool,
    state: &str,
    attributes: &Attributes,
) -> Result<Reply> {
    let mut reply = Reply::new(made);
    let follow = call.flag("follow");
    let mut states = States::of_path(&look.path);
    states.note("state", look.state(), state);
    if let Some((link, src)) = look.link.as_ref().zip(call.text("src")) {
        states.note("src", &link.text, src);
    }
    if made {
        reply.add_state_diff(
            &look.path,
            map! { "state" => look.state() },
            map! { "state" => state },
        );
        if call.is_check() {
            return Ok(reply.with("diff", states.into_map()));
        }
        look = call.look(&look.path, Also::Nothing).await?;
    }
    let mut entries = Vec::from_iter(look.seen(follow).cloned());
    if call.flag("recurse") {
        entries = tree(call, look.real_path()).await?;
        reply.changed_if(
            attributes.settle_all(call, entries.get(1..).unwrap_or_default(), look.umask).await?,
        );
    }
    let settled = attributes.settle(call, &look, follow).await?;
    reply.values.extend(
        settled.values.clone().into_iter().filter(|(name, _)| name.as_str() != Some("changed")),
    );
    states.note_attributes(&look, &settled);
    reply.set("diff", states.into_map());
    reply.absorb(settled);
    let usual = if state == "touch" { "now" } else { "preserve" };
    reply.changed_if(
        set_time(call, &entries, "modification_time", usual, "-m", |entry| &entry.modified).await?,
    );
    reply.changed_if(
        set_time(call, &entries, "access_time", usual, "-a", |entry| &entry.accessed).await?,
    );
    Ok(reply)
}

/// With `follow`, also what its links lead to.
async fn tree(call: &Call<'_>, root: &str) -> Result<Vec<Entry>> {
    let mut entries = Vec::new();
    let mut seen = HashSet::new();
    let mut roots = vec![root.to_owned()];
    while let Some(root) = roots.pop() {
        for entry in call.walk(&[&root], false).await? {
            let is_new = seen.insert((entry.device, entry.inode));
            if is_new && call.flag("follow") && entry.is(Kind::Link) {
                let look = call.look(&entry.path, Also::Nothing).await?;
                roots.extend(look.entry.is_some().then(|| look.real_path().to_owned()));
            }
            entries.extend(is_new.then_some(entry));
        }
    }
    Ok(entries)
}

async fn set_time(
    call: &Call<'_>,
    entries: &[Entry],
    name: &str,
    usual: &str,
    option: &str,
    time: fn(&Entry) -> &Time,
) -> Result<bool> {
    let wanted = match call.text(name).unwrap_or(usual) {
        "preserve" => return Ok(false),
        "now" => None,
        text => {
            let format = call.word(&format!("{name}_format"));
            let read = strtime::parse(format, text).and_then(|parts| parts.to_datetime());
            Some(read.with_context(|| format!("{name} {text} does not have the form {format}"))?)
        }
    };
    let is_right = |entry: &Entry| {
        let own = time(entry);
        own.seconds.fract() == 0.0
            && wanted.is_some_and(|wanted| wanted.strftime("%F %T").to_string() == own.local)
    };
    let wrong: Vec<_> =
        entries.iter().filter(|entry| !is_right(entry)).map(|entry| &entry.path).collect();
    for chunk in wrong.chunks(PATHS_AT_ONCE) {
        call.change(
            &words!["touch", "-c", option]
                .option("-t", wanted.map(|wanted| wanted.strftime("%Y%m%d%H%M.%S")))
                .all(chunk),
        )
        .await?;
    }
    Ok(!wrong.is_empty())
}

async fn make_folder(call: &Call<'_>, look: &Look, attributes: &Attributes) -> Result<bool> {
    match look.seen(call.flag("follow")) {
        Some(entry) if entry.is(Kind::Folder) => return Ok(false),
        Some(entry) => bail!("{} already exists as a {}", look.path, entry.state()),
        None => {}
    }
    // A bad owner must not leave a folder behind with the wrong one.
    let attributes = attributes.numbered(call).await?;
    let above = call.make_folders_above(look).await?;
    call.make_folder(look.real_path()).await?;
    attributes.settle_paths(call, &above, look.umask).await?;
    Ok(true)
}

async fn remove(call: &Call<'_>, look: &Look) -> Result<Reply> {
    let mut reply =
        Reply::new(look.own().is_some()).with("path", &look.path).with("state", "absent");
    if look.own().is_some() {
        // With a slash at its end, `rm` would empty the folder that a link leads to.
        const REMOVE: &str = r#"[ ! -L "$1" ] || [ -z "$2" ] || fail "$1/ leads through a link; name the link or the folder"
            [ "$(cd -P "$1/" 2>/dev/null && pwd)" != / ] || [ -L "$1" ] || fail "refusing to remove the root folder"; rm -rf "$1""#;
        let mut states = States::of_path(&look.path);
        states.note("state", look.state(), "absent");
        reply.set("diff", states.into_map());
        let bare = look.path.trim_end_matches('/');
        call.apply(
            call.script(REMOVE).args([bare, look.path.get(bare.len()..).unwrap_or_default()]),
        )
        .await?;
        reply.add_state_diff(
            &look.path,
            map! { "state" => look.state() },
            map! { "state" => "absent" },
        );
    }
    Ok(reply)
}
