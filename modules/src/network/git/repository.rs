//! How git is run for one task, and where its repository is.

use std::path::Path;

use anyhow::{Context, Result};
use muster_tasks::quote;

use crate::program::{Words, words};
use crate::{Call, Reply};

pub(super) struct Git<'a> {
    pub call: &'a Call<'a>,
    pub program: Words,
    pub repo: String,
    pub dest: &'a str,
    pub remote: &'a str,
    pub version: &'a str,
    /// `separate_git_dir`, as an absolute path.
    pub separate_folder: Option<String>,
    /// The repository's folder, if there is a checkout.
    folder: Option<String>,
}

impl<'a> Git<'a> {
    pub async fn new(call: &'a Call<'a>) -> Result<Self> {
        let script = call
            .script(include_str!("place.sh"))
            .var("DEST", call.word("dest"))
            .var("SEPARATE", call.word("separate_git_dir"))
            .flag("BARE", call.flag("bare"));
        let found = call.probe(script).await?;
        let program = words![call.filled("executable").unwrap_or("git")]
            .env("GIT_TERMINAL_PROMPT", 0)
            .env("GIT_OPTIONAL_LOCKS", 0)
            .env("GIT_SSH_COMMAND", ssh_command(call, &found.text("ssh")))
            .umask(umask(call)?.map(str::to_owned));
        let repo = call.operand("repo")?;
        if let Some(password) = url::Url::parse(repo).ok().as_ref().and_then(url::Url::password) {
            call.setting.run.keep_secret(password);
        }
        let repo = if repo.starts_with('~') { call.expand(repo).await? } else { repo.into() };
        // Only then does git honour a depth.
        let repo = if repo.starts_with('/') { format!("file://{repo}") } else { repo };
        call.operands("refspec")?;
        Ok(Self {
            call,
            program,
            repo,
            dest: call.word("dest"),
            remote: call.operand("remote")?,
            version: call.operand("version")?,
            separate_folder: found.filled("separate"),
            folder: found.filled("repository"),
        })
    }

    pub fn exists(&self) -> bool {
        self.folder.is_some()
    }

    pub fn inside(&self) -> Words {
        self.program.clone().inside(Some(self.dest))
    }

    pub async fn value(&self, arguments: &[&str]) -> Result<Option<String>> {
        let ran = self.call.ask(&self.inside().all(arguments)).await?;
        // Any other failure must not read as "nothing there", and least of all as "no local changes".
        let ran =
            if ran.rc < 128 { ran } else { ran.checked(&self.program.clone().all(arguments))? };
        Ok(Some(ran.stdout.trim().to_owned()).filter(|text| ran.is_ok() && !text.is_empty()))
    }

    pub async fn commit_of(&self, name: &str) -> Result<Option<String>> {
        self.value(&["rev-parse", "--verify", "-q", name]).await
    }

    /// Empty if git does not tell, as in a checkout that another user owns.
    pub async fn head_or_warning(&self) -> Result<String> {
        let ran = self.call.ask(&self.inside().all(["rev-parse", "--verify", "HEAD"])).await?;
        if !ran.is_ok() {
            let reason = ran.stderr.lines().next().unwrap_or_default();
            self.call.warn(format!("cannot read the commit of {}: {reason}", self.dest));
        }
        Ok(ran.stdout.trim().to_owned())
    }

    pub async fn change(&self, program: Words) -> Result<()> {
        self.call.change(&program).await.map(drop)
    }

    /// Moves an existing checkout's repository to `separate_git_dir`.
    pub async fn relocate(&self) -> Result<Reply> {
        let places = self.folder.as_ref().zip(self.separate_folder.as_ref());
        let Some((old, new)) = places.filter(|(old, new)| old != new) else {
            return Ok(Reply::new(false));
        };
        let script = (self.call.script(include_str!("relocate.sh")))
            .var("DEST", self.dest)
            .var("OLD", old)
            .var("NEW", new)
            .var("UMASK", self.call.word("umask"));
        self.call.apply(script).await?;
        Ok(Reply::new(true).with("git_dir_before", old).with("git_dir_now", new))
    }

    /// True if the remote had another URL.
    pub async fn set_remote_url(&self) -> Result<bool> {
        // Unlike `remote get-url`, this is not rewritten by `insteadOf`.
        let url = self.value(&["config", "--get", &format!("remote.{}.url", self.remote)]).await?;
        // Ansible compares URLs as paths, so a final or a doubled slash is no difference.
        if url.as_deref().map(Path::new) == Some(Path::new(&self.repo)) {
            return Ok(false);
        }
        let action = if url.is_some() { "set-url" } else { "add" };
        self.change(self.inside().all(["remote", action, self.remote, &self.repo])).await?;
        Ok(true)
    }

    /// What `version: HEAD` follows: the checkout's branch, or if it has none the remote's default at the last clone.
    pub async fn own_branch(&self) -> Result<Option<String>> {
        if self.call.flag("bare") {
            return Ok(None);
        }
        let of_remote = format!("refs/remotes/{}/", self.remote);
        for (link, folder) in
            [("HEAD".to_owned(), "refs/heads/"), (format!("{of_remote}HEAD"), of_remote.as_str())]
        {
            let target = self.value(&["symbolic-ref", "-q", &link]).await?;
            if let Some(branch) = target.as_deref().and_then(|target| target.strip_prefix(folder)) {
                return Ok(Some(branch.into()));
            }
        }
        Ok(None)
    }
}

/// YAML reads an unquoted 0027 as the number 23.
fn umask<'a>(call: &'a Call<'_>) -> Result<Option<&'a str>> {
    let is_octal = |text: &&str| u32::from_str_radix(text, 8).is_ok();
    let octal = call.value("umask").map(|value| value.as_str().filter(is_octal));
    octal.map(|text| text.context("umask must be defined as a quoted octal integer")).transpose()
}

/// `usual` is what the environment says, which the task's options extend.
fn ssh_command(call: &Call<'_>, usual: &str) -> String {
    let mut command = format!("{usual} {}", call.word("ssh_opts"));
    if call.flag("accept_hostkey") {
        command += " -o StrictHostKeyChecking=no";
    }
    if call.flag("accept_newhostkey") {
        command += " -o StrictHostKeyChecking=accept-new";
    }
    command += " -o BatchMode=yes";
    if let Some(key) = call.filled("key_file") {
        command += &format!(" -i {} -o IdentitiesOnly=yes", quote(key));
    }
    command
}
