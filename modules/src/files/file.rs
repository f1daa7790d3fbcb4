//! `file`.

use std::collections::HashSet;

use anyhow::{Result, bail, ensure};
use muster_inventory::map;

use super::path_info::{Entry, Extra, Kind, PathInfo};
use super::registered_diff::StateDiff;
use super::remove::remove;
use super::times::{Stamp, WantedTime, set_times};
use super::{AttributeArgs, Attributes, links};
use crate::arguments::{HostPath, TextField, arguments, choices, named};
use crate::catalogue::{Spec, module};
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
        /// Asks only whether the file looks binary.
        _diff_peek: Option<bool>,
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
    let mut reply = converge(call, args).await?;
    if !StateDiff::is_returned(call) {
        reply.values.shift_remove("diff");
    }
    Ok(reply)
}

async fn converge(call: &Call<'_>, args: &FileArgs) -> Result<Reply> {
    let path = args.path.as_str();
    if path.is_empty() {
        ensure!(args.state == Some(State::Absent), "the path is empty");
        return Ok(Reply::new(false).with("path", path).with("state", "absent"));
    }
    let info = call.inspect(path, Extra::Nothing).await?;
    if args._diff_peek.is_some() {
        return peek(call, &info).await;
    }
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
    if call.is_check() {
        attributes.warn_of_unknown_owners(call).await?;
    }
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
    let finished = finish(call, args, info, made, state, &attributes).await;
    if finished.is_err() && made && state == State::Touch {
        // A new file that could not get its owner or mode must not stay behind without them.
        call.apply(call.script(r#"rm -f "$1""#).args([&path])).await?;
    }
    let mut reply = finished?;
    reply.set(if matches!(state, State::Link | State::Touch) { "dest" } else { "path" }, path);
    reply.values.extend(args.src.as_deref().map(|src| ("src".into(), src.into())));
    Ok(reply)
}

async fn peek(call: &Call<'_>, info: &PathInfo) -> Result<Reply> {
    const START: &str = r#"[ ! -f "$1" ] || [ ! -r "$1" ] || head -c 8192 "$1""#;
    let start = call.target()?.read_bytes(call.script(START).args([&info.path])).await?;
    let reply = Reply::new(false).with_all(info.summary()).with("path", &info.path);
    Ok(reply.with("appears_binary", start.contains(&0)))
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
    reply.merge_changes(updated);
    let default = if state == State::Touch { "now" } else { "preserve" };
    let modified =
        WantedTime::parse(named!(args.modification_time), &args.modification_time_format, default)?;
    let accessed = WantedTime::parse(named!(args.access_time), &args.access_time_format, default)?;
    reply.changed_if(set_times(call, &entries, modified, accessed).await?);
    if let Some(entry) = entries.first().filter(|_| StateDiff::is_read(call)) {
        modified.record(call, Stamp::Modified, entry, &mut state_diff).await?;
        accessed.record(call, Stamp::Accessed, entry, &mut state_diff).await?;
    }
    Ok(reply.with("diff", state_diff.into_map()))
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
