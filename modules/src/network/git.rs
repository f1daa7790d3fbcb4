//! `git`.

use anyhow::{Context, Result, bail, ensure};
use muster_inventory::map;
use muster_tasks::quote;

use crate::catalogue::{Spec, module};
use crate::files::{Also, Content, Writing, join};
use crate::program::{Words, words};
use crate::{Call, Reply};

pub const GIT: Spec = module(
    "git",
    "repo|name! dest:path version=HEAD remote=origin refspec reference force:bool depth:int clone:bool=yes update:bool=yes \
     bare:bool recursive:bool=yes single_branch:bool track_submodules:bool verify_commit:bool gpg_allowlist|gpg_whitelist:list \
     accept_hostkey:bool accept_newhostkey:bool ssh_opts key_file:path executable:path umask archive:path archive_prefix \
     separate_git_dir:path",
    |call| Box::pin(git(call)),
)
.untried("`verify_commit`");

/// What `version` names at the remote.
enum Wanted {
    Branch(String),
    Tag,
    Commit,
}

struct Git<'a> {
    call: &'a Call<'a>,
    program: Words,
    repo: String,
    dest: &'a str,
    remote: &'a str,
    version: &'a str,
}

async fn git<'a>(call: &'a Call<'a>) -> Result<Reply> {
    ensure!(
        call.has("dest") || !call.flag("clone"),
        "the destination directory must be specified unless clone=no"
    );
    let git = Git::new(call).await?;
    let config = join(git.dest, if call.flag("bare") { "config" } else { ".git" });
    let exists = call.has("dest") && call.look(&config, Also::Nothing).await?.entry.is_some();
    let before =
        if exists { git.value(&["rev-parse", "--verify", "-q", "HEAD"]).await? } else { None };
    let mut reply = Reply::new(false).with("before", before.clone());
    if exists && !call.flag("update") {
        return git.archive(reply.with("after", before)).await;
    }
    let is_modified = exists
        && !call.flag("bare")
        && git.value(&["status", "--porcelain", "--untracked-files=no"]).await?.is_some();
    ensure!(
        !is_modified || call.flag("force"),
        "Local modifications exist in the destination: {} (force=no).",
        git.dest
    );
    // With no version, a checkout stays on its branch.
    let own_branch = match exists && git.version == "HEAD" && !call.flag("bare") {
        true => git.value(&["symbolic-ref", "-q", "--short", "HEAD"]).await?,
        false => None,
    };
    let (wanted, commit) = git.resolve(own_branch.as_deref().unwrap_or(git.version)).await?;
    ensure!(
        own_branch.is_none() || matches!(wanted, Wanted::Branch(_)),
        "{} is on a branch that {} lacks",
        git.dest,
        git.remote
    );
    if !exists && (call.is_check() || !call.flag("clone")) {
        return Ok(reply.with("changed", true).with("after", commit));
    }
    if exists {
        let url = git.value(&["remote", "get-url", git.remote]).await?;
        let has_moved = url.as_deref().map(|url| url.trim_start_matches("file://"))
            != Some(git.repo.trim_start_matches("file://"));
        if has_moved {
            git.change(git.inside().all([
                "remote",
                if url.is_some() { "set-url" } else { "add" },
                git.remote,
                &git.repo,
            ]))
            .await?;
        }
        reply =
            reply.with("remote_url_changed", has_moved).with("changed", has_moved || is_modified);
        if call.is_check() {
            reply.changed_if(!before.is_some_and(|before| before.starts_with(&commit)));
            return Ok(reply.with("after", commit));
        }
        git.fetch(&wanted).await?;
    } else {
        git.make_clone(&wanted).await?;
    }
    reply.changed_if(git.switch(&wanted).await?);
    let after = git.value(&["rev-parse", "--verify", "-q", "HEAD"]).await?;
    reply.changed_if(before != after || !exists);
    if before != after {
        reply.add_state_diff(
            git.dest,
            map! { "commit" => before },
            map! { "commit" => after.clone() },
        );
    }
    git.archive(reply.with("after", after)).await
}

impl<'a> Git<'a> {
    async fn new(call: &'a Call<'a>) -> Result<Self> {
        let checking = [
            ("accept_hostkey", " -o StrictHostKeyChecking=no"),
            ("accept_newhostkey", " -o StrictHostKeyChecking=accept-new"),
        ];
        let mut ssh = checking
            .iter()
            .filter(|(name, _)| call.flag(name))
            .map(|(_, option)| *option)
            .collect::<String>();
        ssh.extend(
            call.filled("key_file").map(|key| format!(" -i {} -o IdentitiesOnly=yes", quote(key))),
        );
        let mut program = words![call.filled("executable").unwrap_or("git")]
            .env("GIT_TERMINAL_PROMPT", 0)
            .env("GIT_OPTIONAL_LOCKS", 0)
            .umask(call.filled("umask").map(str::to_owned));
        if !ssh.is_empty() || call.has("ssh_opts") {
            program = program.env(
                "GIT_SSH_COMMAND",
                format!("ssh {}{ssh} -o BatchMode=yes", call.word("ssh_opts")),
            );
        }
        let repo = call.operand("repo")?;
        url::Url::parse(repo)
            .ok()
            .iter()
            .filter_map(url::Url::password)
            .for_each(|password| call.setting.run.keep_secret(password));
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
        })
    }

    fn inside(&self) -> Words {
        self.program.clone().inside(Some(self.dest))
    }

    async fn value(&self, arguments: &[&str]) -> Result<Option<String>> {
        let ran = self.call.ask(&self.inside().all(arguments)).await?;
        // Any other failure must not read as "nothing there", and least of all as "no local changes".
        let ran =
            if ran.rc < 128 { ran } else { ran.checked(&self.program.clone().all(arguments))? };
        Ok(Some(ran.stdout.trim().to_owned()).filter(|text| ran.is_ok() && !text.is_empty()))
    }

    async fn change(&self, program: Words) -> Result<()> {
        self.call.change(&program).await.map(drop)
    }

    async fn resolve(&self, version: &str) -> Result<(Wanted, String)> {
        let names = [
            "HEAD".into(),
            format!("refs/heads/{version}"),
            format!("refs/tags/{version}^{{}}"),
            format!("refs/tags/{version}"),
        ];
        let listed = self
            .call
            .read(&self.program.clone().all(["ls-remote", "--symref", &self.repo]).all(&names))
            .await?;
        let entries = || listed.lines().filter_map(|line| line.split_once('\t'));
        let [head, branch, peeled, tag] = names.map(|name| {
            entries().rfind(|(_, own)| *own == name).map(|(commit, _)| commit.to_owned())
        });
        let usual = entries().find_map(|(target, _)| target.strip_prefix("ref: refs/heads/"));
        Ok(match (branch, peeled.or(tag)) {
            _ if version == "HEAD" => (
                Wanted::Branch(usual.context("the remote has no default branch")?.into()),
                head.unwrap_or_default(),
            ),
            (Some(commit), _) => (Wanted::Branch(version.into()), commit),
            (_, Some(commit)) => (Wanted::Tag, commit),
            _ => (Wanted::Commit, version.into()),
        })
    }

    /// A shallow history may lack a commit that has no name.
    fn depth(&self, wanted: &Wanted) -> Option<i64> {
        self.call.number("depth").filter(|depth| {
            *depth > 0 && (!matches!(wanted, Wanted::Commit) || self.call.has("refspec"))
        })
    }

    async fn make_clone(&self, wanted: &Wanted) -> Result<()> {
        let call = self.call;
        let is_narrow = self.depth(wanted).is_some() || call.flag("single_branch");
        let branch = Some(self.version)
            .filter(|version| is_narrow && *version != "HEAD" && !matches!(wanted, Wanted::Commit));
        let clone = self
            .program
            .clone()
            .word("clone")
            .flag("--bare", call.flag("bare"))
            .option("--origin", Some(self.remote).filter(|_| !call.flag("bare")));
        let clone = clone
            .option("--depth", self.depth(wanted))
            .option("--branch", branch)
            .flag("--single-branch", call.flag("single_branch"));
        let clone = clone
            .option("--reference", call.filled("reference"))
            .option("--separate-git-dir", call.filled("separate_git_dir"));
        self.change(clone.all([self.repo.as_str(), self.dest])).await?;
        if call.has("refspec") { self.fetch(wanted).await } else { Ok(()) }
    }

    async fn fetch(&self, wanted: &Wanted) -> Result<()> {
        let Self { call, remote, version, .. } = *self;
        let heads =
            if call.flag("bare") { "refs/heads".into() } else { format!("refs/remotes/{remote}") };
        let is_narrow = self.depth(wanted).is_some() || call.flag("single_branch");
        let references = match wanted {
            Wanted::Branch(name) if is_narrow => vec![format!("+refs/heads/{name}:{heads}/{name}")],
            Wanted::Tag if is_narrow => vec![format!("+refs/tags/{version}:refs/tags/{version}")],
            _ => vec![format!("+refs/heads/*:{heads}/*"), "+refs/tags/*:refs/tags/*".into()],
        };
        self.change(
            self.inside()
                .word("fetch")
                .option("--depth", self.depth(wanted))
                .word(remote)
                .all(references)
                .all(call.filled("refspec")),
        )
        .await
    }

    /// True if a submodule moved.
    async fn switch(&self, wanted: &Wanted) -> Result<bool> {
        let call = self.call;
        let target = match wanted {
            Wanted::Branch(name) if !call.flag("bare") => {
                format!("refs/remotes/{}/{name}", self.remote)
            }
            _ => self.version.into(),
        };
        if call.flag("verify_commit") {
            self.verify(&target, wanted).await?;
        }
        if call.flag("bare") {
            return Ok(false);
        }
        let branch = if let Wanted::Branch(name) = wanted { Some(name) } else { None };
        let checkout = self
            .inside()
            .all(["checkout", "--force"])
            .option("-B", branch)
            .all([target.as_str(), "--"]);
        self.change(checkout)
            .await
            .with_context(|| format!("Failed to checkout {}", self.version))?;
        if !call.flag("recursive")
            || call.look(&join(self.dest, ".gitmodules"), Also::Nothing).await?.entry.is_none()
        {
            return Ok(false);
        }
        let before = self.value(&["submodule", "status", "--recursive"]).await?;
        self.change(self.inside().all(["submodule", "sync"])).await?;
        let update = self.inside().all(["submodule", "update", "--init", "--recursive"]);
        self.change(
            update
                .flag("--remote", call.flag("track_submodules"))
                .flag("--force", call.flag("force")),
        )
        .await?;
        Ok(before != self.value(&["submodule", "status", "--recursive"]).await?)
    }

    async fn verify(&self, target: &str, wanted: &Wanted) -> Result<()> {
        let is_annotated = matches!(wanted, Wanted::Tag)
            && self.value(&["cat-file", "-t", target]).await?.as_deref() == Some("tag");
        let ran = self
            .call
            .ask(&self.inside().all([
                if is_annotated { "verify-tag" } else { "verify-commit" },
                "--raw",
                target,
            ]))
            .await?;
        let (allowed, signer) = (
            self.call.list("gpg_allowlist"),
            ran.stderr
                .lines()
                .find(|line| line.contains(" VALIDSIG "))
                .and_then(|line| line.rsplit(' ').next()),
        );
        if !ran.is_ok()
            || !(allowed.is_empty() || allowed.iter().any(|own| Some(own.as_str()) == signer))
        {
            bail!("Failed to verify GPG signature of commit/tag \"{}\"", self.version);
        }
        Ok(())
    }

    async fn archive(&self, mut reply: Reply) -> Result<Reply> {
        let call = self.call;
        let Some(path) = call.filled("archive").filter(|_| !call.is_check()) else {
            return Ok(reply);
        };
        let format = ["tar.gz", "tgz", "tar", "zip"]
            .into_iter()
            .find(|format| path.ends_with(&format!(".{format}")));
        let format = format.context("archive must end in .zip, .tar.gz, .tar or .tgz")?;
        let made = call.with_temporary_folder(async |folder| {
            let file = join(folder, "archive");
            self.change(
                self.inside()
                    .all(["archive", "--format", format, "--output", &file])
                    .option("--prefix", call.filled("archive_prefix"))
                    .word("HEAD"),
            )
            .await?;
            Writing::default()
                .converge(
                    call,
                    &call.look(path, Also::Checksum).await?,
                    true,
                    &Content::Remote(file),
                )
                .await
        });
        reply.changed_if(made.await?.is("changed"));
        Ok(reply)
    }
}
