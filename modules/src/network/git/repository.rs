//! How git is run for one task, and where its repository is.

use std::path::Path;

use anyhow::{Context, Result};
use muster_tasks::quote;

use super::GitArgs;
use crate::arguments::{TextField, named};
use crate::program::{CommandLine, command_line};
use crate::{Call, Reply};

pub(super) struct Git<'a> {
    pub call: &'a Call<'a>,
    pub args: &'a GitArgs,
    pub program: CommandLine,
    pub repo: String,
    pub dest: &'a str,
    pub remote: &'a str,
    pub version: &'a str,
    /// The task's `umask`, in octal digits.
    pub umask: Option<&'a str>,
    /// `separate_git_dir`, as an absolute path.
    pub separate_folder: Option<String>,
    /// The repository's folder, if there is a checkout.
    folder: Option<String>,
}

impl<'a> Git<'a> {
    pub async fn new(call: &'a Call<'a>, args: &'a GitArgs) -> Result<Self> {
        let script = call
            .script(include_str!("locate.sh"))
            .var("DEST", args.dest.or_empty())
            .var("SEPARATE", args.separate_git_dir.or_empty())
            .flag("BARE", args.bare == Some(true));
        let found = call.probe(script).await?;
        let umask = umask(args)?;
        let program = command_line![args.executable.non_empty().unwrap_or("git")]
            .env("GIT_TERMINAL_PROMPT", 0)
            .env("GIT_OPTIONAL_LOCKS", 0)
            .env("GIT_SSH_COMMAND", ssh_command(args, &found.text("ssh")))
            .umask(umask.map(str::to_owned));
        let repo = named!(args.repo).operand()?;
        if let Some(password) = url::Url::parse(repo).ok().as_ref().and_then(url::Url::password) {
            call.task.run.keep_secret(password);
        }
        let repo = if repo.starts_with('~') { call.expand(repo).await? } else { repo.into() };
        // git honours a depth for a local repository only if it is given as a file:// URL.
        let repo = if repo.starts_with('/') { format!("file://{repo}") } else { repo };
        named!(args.refspec).optional_operand()?;
        Ok(Self {
            call,
            args,
            program,
            repo,
            dest: args.dest.or_empty(),
            remote: named!(args.remote).operand()?,
            version: named!(args.version).operand()?,
            umask,
            separate_folder: found.filled("separate"),
            folder: found.filled("repository"),
        })
    }

    pub fn exists(&self) -> bool {
        self.folder.is_some()
    }

    pub fn is_bare(&self) -> bool {
        self.args.bare == Some(true)
    }

    pub fn in_checkout(&self) -> CommandLine {
        self.program.clone().in_folder(Some(self.dest))
    }

    pub async fn value(&self, arguments: &[&str]) -> Result<Option<String>> {
        let result = self.call.query(&self.in_checkout().args(arguments)).await?;
        // An exit code of 128 or more is an error. It must not be read as an empty answer, least of
        // all as "no local changes".
        let result = if result.rc < 128 {
            result
        } else {
            result.checked(&self.program.clone().args(arguments))?
        };
        Ok(Some(result.stdout.trim().to_owned()).filter(|text| result.is_ok() && !text.is_empty()))
    }

    pub async fn commit_of(&self, name: &str) -> Result<Option<String>> {
        self.value(&["rev-parse", "--verify", "-q", name]).await
    }

    /// The commit of HEAD. If git cannot read it, as in a checkout that another user owns, this
    /// warns and returns an empty string.
    pub async fn head_or_warning(&self) -> Result<String> {
        let result =
            self.call.query(&self.in_checkout().args(["rev-parse", "--verify", "HEAD"])).await?;
        if !result.is_ok() {
            let reason = result.stderr.lines().next().unwrap_or_default();
            self.call.warn(format!("cannot read the commit of {}: {reason}", self.dest));
        }
        Ok(result.stdout.trim().to_owned())
    }

    pub async fn change(&self, program: CommandLine) -> Result<()> {
        self.call.change(&program).await.map(drop)
    }

    /// Moves an existing checkout's repository to `separate_git_dir`.
    pub async fn relocate(&self) -> Result<Reply> {
        let folders = self.folder.as_ref().zip(self.separate_folder.as_ref());
        let Some((old, new)) = folders.filter(|(old, new)| old != new) else {
            return Ok(Reply::new(false));
        };
        let script = (self.call.script(include_str!("relocate.sh")))
            .var("DEST", self.dest)
            .var("OLD", old)
            .var("NEW", new)
            .var("UMASK", self.umask.unwrap_or_default());
        self.call.apply(script).await?;
        Ok(Reply::new(true).with("git_dir_before", old).with("git_dir_now", new))
    }

    /// Points the remote at the task's URL. Returns whether that changed it.
    pub async fn set_remote_url(&self) -> Result<bool> {
        // Unlike `remote get-url`, this is not rewritten by `insteadOf`.
        let url = self.value(&["config", "--get", &format!("remote.{}.url", self.remote)]).await?;
        // Ansible compares URLs as paths, so a final or a doubled slash is no difference.
        if url.as_deref().map(Path::new) == Some(Path::new(&self.repo)) {
            return Ok(false);
        }
        let action = if url.is_some() { "set-url" } else { "add" };
        self.change(self.in_checkout().args(["remote", action, self.remote, &self.repo])).await?;
        Ok(true)
    }

    /// What `version: HEAD` follows: the checkout's branch, or if it has none the remote's default
    /// at the last clone.
    pub async fn current_branch(&self) -> Result<Option<String>> {
        if self.is_bare() {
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

/// The task's `umask`. It must be quoted, because YAML reads an unquoted 0027 as the number 23.
fn umask(args: &GitArgs) -> Result<Option<&str>> {
    let is_octal = |text: &&str| u32::from_str_radix(text, 8).is_ok();
    let octal = args.umask.as_ref().map(|value| value.as_str().filter(is_octal));
    octal.map(|text| text.context("umask must be defined as a quoted octal integer")).transpose()
}

/// The ssh command for git. `base` is the command from the host's environment, which the task's
/// options extend.
fn ssh_command(args: &GitArgs, base: &str) -> String {
    let mut command = format!("{base} {}", args.ssh_opts.or_empty());
    if args.accept_hostkey == Some(true) {
        command += " -o StrictHostKeyChecking=no";
    }
    if args.accept_newhostkey == Some(true) {
        command += " -o StrictHostKeyChecking=accept-new";
    }
    command += " -o BatchMode=yes";
    if let Some(key) = args.key_file.non_empty() {
        command += &format!(" -i {} -o IdentitiesOnly=yes", quote(key));
    }
    command
}
