//! `assemble`.

use anyhow::{Result, ensure};
use muster_inventory::{bytes_of, sorted_names};

use super::look::{Also, base_name, join};
use super::{Content, Writing, ended, read_source};
use crate::catalogue::{Spec, module};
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
            .walk(&[&join(&src, ""), "-maxdepth", "1", "-type", "f"], true)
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
    let delimiter =
        bytes_of(&ended(&call.word("delimiter").replace("\\n", "\n").replace("\\t", "\t")));
    let mut whole = Vec::new();
    for (index, fragment) in fragments.iter().enumerate() {
        whole.extend(fragment);
        if index + 1 < fragments.len() {
            whole.extend((!fragment.ends_with(b"\n")).then_some(b'\n'));
            whole.extend(&delimiter);
        }
    }
    let look = call.look(call.word("dest"), Also::Checksum).await?;
    let reply = Writing::of(call)?
        .converge(call, &look, call.flag("follow"), &Content::Bytes(whole))
        .await?;
    Ok(reply.with("src", call.word("src")).with("msg", "OK"))
}
