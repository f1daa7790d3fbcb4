//! `git`.

mod archive;
mod repository;
mod steps;

use anyhow::{Result, ensure};
use muster_inventory::map;

use self::repository::Git;
use self::steps::Wanted;
use crate::catalogue::{Spec, module};
use crate::{Call, Reply};

pub const GIT: Spec = module(
    "git",
    "repo|name! dest:path version=HEAD remote=origin refspec reference force:bool depth:int \
     clone:bool=yes update:bool=yes bare:bool recursive:bool=yes single_branch:bool \
     track_submodules:bool verify_commit:bool gpg_allowlist|gpg_whitelist:list \
     accept_hostkey:bool accept_newhostkey:bool ssh_opts key_file:path executable:path umask:raw \
     archive:path archive_prefix separate_git_dir:path",
    |call| Box::pin(git(call)),
)
.untested("`verify_commit`");

async fn git<'a>(call: &'a Call<'a>) -> Result<Reply> {
    call.at_most_one_of(&["separate_git_dir", "bare"])?;
    call.at_most_one_of(&["accept_hostkey", "accept_newhostkey"])?;
    ensure!(
        call.has("archive") || !call.has("archive_prefix"),
        "missing parameter(s) required by 'archive_prefix': archive"
    );
    ensure!(
        call.has("dest") || !call.flag("clone"),
        "the destination directory must be specified unless clone=no"
    );
    let git = Git::new(call).await?;
    if git.exists() { update(&git).await } else { create(&git).await }
}

async fn create(git: &Git<'_>) -> Result<Reply> {
    let (wanted, commit) = git.resolve(&git.repo, git.version).await?;
    let reply = Reply::new(true).with("before", None::<String>);
    if git.call.is_check() || !git.call.flag("clone") {
        return Ok(reply.with("after", commit));
    }
    git.make_clone(&wanted).await?;
    finish(git, &wanted, None, reply).await
}

async fn update(git: &Git<'_>) -> Result<Reply> {
    let call = git.call;
    let mut reply = git.relocate().await?;
    if !call.flag("update") {
        let commit = git.head_or_warning().await?;
        return git.archive(reply.with("before", &commit).with("after", commit)).await;
    }
    let before = git.commit_of("HEAD").await?;
    reply.set("before", before.clone());
    let status = ["status", "--porcelain", "--untracked-files=no"];
    if !call.flag("bare") && git.value(&status).await?.is_some() {
        let message = format!("Local modifications exist in the destination: {}", git.dest);
        ensure!(call.flag("force"), "{message} (force=no).");
        git.change(git.in_checkout().args(["reset", "--hard", "HEAD"])).await?;
        reply = reply.with("changed", true).with("msg", message);
    }
    let has_moved = git.set_remote_url().await?;
    reply.set("remote_url_changed", has_moved);
    reply.changed_if(has_moved);

    // Using the remote's name applies its settings, such as a proxy. In check mode the remote may
    // still have the old URL, so the new URL is used.
    let source = if has_moved && call.is_check() { git.repo.as_str() } else { git.remote };
    let current_branch = if git.version == "HEAD" { git.current_branch().await? } else { None };
    let (wanted, commit) =
        git.resolve(source, current_branch.as_deref().unwrap_or(git.version)).await?;
    ensure!(
        current_branch.is_none() || matches!(wanted, Wanted::Branch(_)),
        "{} is on a branch that {} lacks",
        git.dest,
        git.remote
    );
    if call.is_check() {
        reply.changed_if(!before.is_some_and(|before| before.starts_with(&commit)));
        return Ok(reply.with("after", commit));
    }
    git.fetch(&wanted, &commit).await?;
    finish(git, &wanted, before, reply).await
}

/// Checks out what has been fetched.
async fn finish(
    git: &Git<'_>,
    wanted: &Wanted,
    before: Option<String>,
    mut reply: Reply,
) -> Result<Reply> {
    git.switch(wanted).await?;
    if git.update_submodules().await? {
        reply = reply.with("changed", true).with("submodules_changed", true);
    }
    let after = git.commit_of("HEAD").await?;
    if before != after {
        reply.set("changed", true);
        reply.add_state_diff(
            git.dest,
            map! { "commit" => before },
            map! { "commit" => after.clone() },
        );
    }
    git.archive(reply.with("after", after)).await
}
