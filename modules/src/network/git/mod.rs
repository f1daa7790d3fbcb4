//! `git`.

mod archive;
mod repository;
mod steps;

use anyhow::{Result, ensure};
use muster_inventory::{Value, map};

use self::repository::Git;
use self::steps::Wanted;
use crate::arguments::{HostPath, arguments, at_most_one_of};
use crate::catalogue::{Spec, module};
use crate::{Call, Reply};

pub const GIT: Spec = module!("git", GitArgs, git).untested("`verify_commit`");

arguments! {
    struct GitArgs {
        #[aliases("name")]
        repo: String,
        dest: Option<HostPath>,
        version: String = "HEAD",
        remote: String = "origin",
        refspec: Option<String>,
        reference: Option<String>,
        force: bool,
        depth: Option<i64>,
        clone: bool = true,
        update: bool = true,
        bare: Option<bool>,
        recursive: bool = true,
        single_branch: bool,
        track_submodules: bool,
        verify_commit: bool,
        gpg_allowlist: Vec<String>,
        #[removed_in(V2_21)]
        gpg_whitelist: Option<Vec<String>>,
        accept_hostkey: Option<bool>,
        accept_newhostkey: Option<bool>,
        ssh_opts: Option<String>,
        key_file: Option<HostPath>,
        executable: Option<HostPath>,
        umask: Option<Value>,
        archive: Option<HostPath>,
        archive_prefix: Option<String>,
        separate_git_dir: Option<HostPath>,
    }
}

async fn git(call: &Call<'_>, args: &GitArgs) -> Result<Reply> {
    at_most_one_of!(args.separate_git_dir, args.bare)?;
    at_most_one_of!(args.accept_hostkey, args.accept_newhostkey)?;
    ensure!(
        args.archive.is_some() || args.archive_prefix.is_none(),
        "missing parameter(s) required by 'archive_prefix': archive"
    );
    ensure!(
        args.dest.is_some() || !args.clone,
        "the destination directory must be specified unless clone=no"
    );
    let git = Git::new(call, args).await?;
    if git.exists() { update(&git).await } else { create(&git).await }
}

async fn create(git: &Git<'_>) -> Result<Reply> {
    let (wanted, commit) = git.resolve(&git.repo, git.version).await?;
    let reply = Reply::new(true).with("before", None::<String>);
    if git.call.is_check() || !git.args.clone {
        return Ok(reply.with("after", commit));
    }
    git.make_clone(&wanted).await?;
    finish(git, &wanted, None, reply).await
}

async fn update(git: &Git<'_>) -> Result<Reply> {
    let call = git.call;
    let mut reply = git.relocate().await?;
    if !git.args.update {
        let commit = git.head_or_warning().await?;
        return git.archive(reply.with("before", &commit).with("after", commit)).await;
    }
    let before = git.commit_of("HEAD").await?;
    reply.set("before", before.clone());
    let status = ["status", "--porcelain", "--untracked-files=no"];
    if !git.is_bare() && git.value(&status).await?.is_some() {
        let message = format!("Local modifications exist in the destination: {}", git.dest);
        ensure!(git.args.force, "{message} (force=no).");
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
