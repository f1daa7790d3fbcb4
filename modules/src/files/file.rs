//! `file`.

use std::collections::HashSet;

use anyhow::{Context, Result, bail, ensure};
use jiff::civil::DateTime;
use jiff::fmt::strtime;
use muster_inventory::map;

use super::path_info::{Entry, Extra, Kind, PATHS_PER_COMMAND, PathInfo, Time};
use super::registered_diff::StateDiff;
use super::{AttributeArgs, Attributes, links};
use crate::arguments::{HostPath, NamedText, TextField, arguments, choices, named};
use crate::catalogue::{Spec, module};
use crate::program::command_line;
use crate::{Call, Reply};

pub const FILE: Spec = module!("file", FileArgs, file);

arguments! {
    pub(super) struct FileArgs {
        #[aliases("dest", "name")]
        path: HostPath,
        state: Option<State>,
        pub src: Option<HostPath>,
        recurse: bool,
        pub force: bool,
        pub follow: bool = true,
        modification_time: Option<String>,
        modification_time_format: String = "%Y%m%d%H%M.%S",
        access_time: Option<String>,
        access_time_format: String = "%Y%m%d%H%M.%S",
        file_attributes: AttributeArgs,
    }
}

choices! {
    pub(super) enum State {
        Absent = "absent",
        Directory = "directory",
        File = "file",
        Hard = "hard",
        Link = "link",
        Touch = "touch",
    }
}

async fn file(call: &Call<'_>, args: &FileArgs) -> Result<Reply> {
    let path = args.path.as_str();
    if path.is_empty() {
        ensure!(args.state == Some(State::Absent), "the path is empty");
        return Ok(Reply::new(false).with("path", path).with("state", "absent"));
    }
    let info = call.inspect(path, Extra::Nothing).await?;
    let state = args.state.unwrap_or(match info.state() {
        "absent" if args.recurse => State::Directory,
        "directory" => State::Directory,
        "link" => State::Link,
        "hard" => State::Hard,
        _ => State::File,
    });
    ensure!(
        !args.recurse || state == State::Directory,
        "recurse option requires state to be 'directory'"
    );
    ensure!(
        args.src.non_empty().is_none() || matches!(state, State::Link | State::Hard),
        "src option requires state to be 'link' or 'hard'"
    );
    if state == State::Absent {
        return remove(call, &info).await;
    }
    let attributes = Attributes::from_args(&args.file_attributes)?;
    let made = match state {
        State::Link => links::symbolic(call, args, &info).await?,
        State::Hard => return links::hard(call, args, info, &attributes).await,
        State::Directory => make_folder(call, args, &info, &attributes).await?,
        State::Touch if info.lstat().is_none() => {
            // The owner is looked up first, so that an unknown one does not leave a file behind
            // with the wrong owner.
            attributes.with_numeric_ids(call).await?;
            call.apply(call.script(r#": >>"$1""#).args([path])).await.map(|_| true)?
        }
        State::Touch if info.entry.is_none() => bail!("{path} is a link that leads nowhere"),
        State::Touch => false,
        _ => match info.stat(args.follow).map_or("absent", Entry::state) {
            "file" | "hard" => false,
            found => {
                return Ok(Reply::failed(format!("file ({path}) is {found}, cannot continue"))
                    .with("path", path)
                    .with("state", found));
            }
        },
    };
    let follows = args.follow && matches!(state, State::Directory | State::File);
    let info = match info.link.as_ref().filter(|_| follows) {
        Some(link) => call.inspect(&link.real, Extra::Nothing).await?,
        None => info,
    };
    let path = info.path.clone();
    let mut reply = finish(call, args, info, made, state, &attributes).await?;
    reply.set(if matches!(state, State::Link | State::Touch) { "dest" } else { "path" }, path);
    reply.values.extend(args.src.as_deref().map(|src| ("src".into(), src.into())));
    Ok(reply)
}

/// Sets the attributes and times of the path, once it exists. `made` says whether the task created
/// or replaced it.
pub(super) async fn finish(
    call: &Call<'_>,
    args: &FileArgs,
    mut info: PathInfo,
    made: bool,
    state: State,
    attributes: &Attributes,
) -> Result<Reply> {
    let mut reply = Reply::new(made);
    let follow = args.follow;
    let mut state_diff = StateDiff::for_path(&info.path);
    state_diff.record("state", info.state(), state);
    if let Some((link, src)) = info.link.as_ref().zip(args.src.as_deref()) {
        state_diff.record("src", &link.text, src);
    }
    if made {
        reply.add_state_diff(
            &info.path,
            map! { "state" => info.state() },
            map! { "state" => state },
        );
        if call.is_check() {
            return Ok(reply.with("diff", state_diff.into_map()));
        }
        info = call.inspect(&info.path, Extra::Nothing).await?;
    }
    let mut entries = Vec::from_iter(info.stat(follow).cloned());
    if args.recurse {
        entries = tree(call, args, info.real_path()).await?;
        let descendants = entries.get(1..).unwrap_or_default();
        reply.changed_if(attributes.apply_to_entries(call, descendants, info.umask).await?);
    }
    let updated = attributes.apply(call, &info, follow).await?;
    reply.values.extend(
        updated.values.clone().into_iter().filter(|(name, _)| name.as_str() != Some("changed")),
    );
    state_diff.record_attributes(&info, &updated);
    reply.set("diff", state_diff.into_map());
    reply.merge_changes(updated);
    let default = if state == State::Touch { "now" } else { "preserve" };
    let modified =
        WantedTime::parse(named!(args.modification_time), &args.modification_time_format, default)?;
    reply.changed_if(set_time(call, &entries, modified, "-m", |entry| &entry.modified).await?);
    let accessed = WantedTime::parse(named!(args.access_time), &args.access_time_format, default)?;
    reply.changed_if(set_time(call, &entries, accessed, "-a", |entry| &entry.accessed).await?);
    Ok(reply)
}

/// Lists every entry under `root`. With `follow`, it also lists what the links there lead to.
async fn tree(call: &Call<'_>, args: &FileArgs, root: &str) -> Result<Vec<Entry>> {
    let mut entries = Vec::new();
    let mut seen = HashSet::new();
    let mut roots = vec![root.to_owned()];
    while let Some(root) = roots.pop() {
        for entry in call.walk(&[&root], false).await? {
            let is_new = seen.insert((entry.device, entry.inode));
            if is_new && args.follow && entry.is(Kind::Link) {
                let info = call.inspect(&entry.path, Extra::Nothing).await?;
                roots.extend(info.entry.is_some().then(|| info.real_path().to_owned()));
            }
            entries.extend(is_new.then_some(entry));
        }
    }
    Ok(entries)
}

enum WantedTime {
    Preserve,
    Now,
    At(DateTime),
}

impl WantedTime {
    fn parse(argument: NamedText<'_>, format: &str, default: &str) -> Result<Self> {
        Ok(match argument.text.unwrap_or(default) {
            "preserve" => Self::Preserve,
            "now" => Self::Now,
            text => {
                let name = argument.name;
                let read = strtime::parse(format, text).and_then(|parts| parts.to_datetime());
                Self::At(
                    read.with_context(|| format!("{name} {text} does not have the form {format}"))?,
                )
            }
        })
    }
}

async fn set_time(
    call: &Call<'_>,
    entries: &[Entry],
    wanted: WantedTime,
    option: &str,
    time: fn(&Entry) -> &Time,
) -> Result<bool> {
    let wanted = match wanted {
        WantedTime::Preserve => return Ok(false),
        WantedTime::Now => None,
        WantedTime::At(moment) => Some(moment),
    };
    let is_up_to_date = |entry: &Entry| {
        let current = time(entry);
        current.seconds.fract() == 0.0
            && wanted.is_some_and(|wanted| wanted.strftime("%F %T").to_string() == current.local)
    };
    let outdated: Vec<_> =
        entries.iter().filter(|entry| !is_up_to_date(entry)).map(|entry| &entry.path).collect();
    for chunk in outdated.chunks(PATHS_PER_COMMAND) {
        let touch = command_line!["touch", "-c", option]
            .option("-t", wanted.map(|wanted| wanted.strftime("%Y%m%d%H%M.%S")))
            .args(chunk);
        call.change(&touch).await?;
    }
    Ok(!outdated.is_empty())
}

async fn make_folder(
    call: &Call<'_>,
    args: &FileArgs,
    info: &PathInfo,
    attributes: &Attributes,
) -> Result<bool> {
    match info.stat(args.follow) {
        Some(entry) if entry.is(Kind::Folder) => return Ok(false),
        Some(entry) => bail!("{} already exists as a {}", info.path, entry.state()),
        None => {}
    }
    // The owner is looked up first, so that an unknown one does not leave a folder behind with the
    // wrong owner.
    let attributes = attributes.with_numeric_ids(call).await?;
    let parents = call.make_parent_folders(info).await?;
    call.make_folder(info.real_path()).await?;
    attributes.apply_to_paths(call, &parents, info.umask).await?;
    Ok(true)
}

async fn remove(call: &Call<'_>, info: &PathInfo) -> Result<Reply> {
    let mut reply =
        Reply::new(info.lstat().is_some()).with("path", &info.path).with("state", "absent");
    if info.lstat().is_some() {
        // With a slash at its end, `rm` would empty the folder that a link leads to.
        const REMOVE: &str = r#"[ ! -L "$1" ] || [ -z "$2" ] ||
                fail "$1/ leads through a link; name the link or the folder"
            [ "$(cd -P "$1/" 2>/dev/null && pwd)" != / ] || [ -L "$1" ] ||
                fail "refusing to remove the root folder"
            rm -rf "$1""#;
        let mut state_diff = StateDiff::for_path(&info.path);
        state_diff.record("state", info.state(), "absent");
        reply.set("diff", state_diff.into_map());
        let bare = info.path.trim_end_matches('/');
        let trailing_slashes = info.path.get(bare.len()..).unwrap_or_default();
        call.apply(call.script(REMOVE).args([bare, trailing_slashes])).await?;
        reply.add_state_diff(
            &info.path,
            map! { "state" => info.state() },
            map! { "state" => "absent" },
        );
    }
    Ok(reply)
}
