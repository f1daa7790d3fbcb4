//! Finding a version at the remote, fetching it and checking it out.

use anyhow::{Context, Result, ensure};

use super::repository::Git;
use crate::arguments::TextField;
use crate::files::{Extra, join};

/// What `version` names at the remote.
pub(super) enum Wanted {
    Branch(String),
    Tag,
    Commit,
}

impl Git<'_> {
    /// Finds what `version` names at the remote, and its commit. `source` is a URL or the name of a
    /// remote.
    pub async fn resolve(&self, source: &str, version: &str) -> Result<(Wanted, String)> {
        let names = [
            "HEAD".into(),
            format!("refs/heads/{version}"),
            format!("refs/tags/{version}^{{}}"),
            format!("refs/tags/{version}"),
        ];
        // A checkout's own settings may hold the credentials.
        let program = if self.exists() { self.in_checkout() } else { self.program.clone() };
        let listed =
            self.call.read(&program.args(["ls-remote", "--symref", source]).args(&names)).await?;
        let entries = || listed.lines().filter_map(|line| line.split_once('\t'));
        let [head, branch, peeled, tag] = names.map(|name| {
            entries().rfind(|(_, ref_name)| *ref_name == name).map(|(commit, _)| commit.to_owned())
        });
        let default_branch =
            entries().find_map(|(target, _)| target.strip_prefix("ref: refs/heads/"));
        Ok(match (branch, peeled.or(tag)) {
            _ if version == "HEAD" => (
                Wanted::Branch(default_branch.context("the remote has no default branch")?.into()),
                head.unwrap_or_default(),
            ),
            (Some(commit), _) => (Wanted::Branch(version.into()), commit),
            (_, Some(commit)) => (Wanted::Tag, commit),
            _ => (Wanted::Commit, version.into()),
        })
    }

    /// The depth to clone or fetch with. A bare commit ID needs a refspec for this, because a
    /// shallow history may lack a commit that no ref names.
    fn depth(&self, wanted: &Wanted) -> Option<i64> {
        self.args.depth.filter(|depth| {
            *depth > 0 && (!matches!(wanted, Wanted::Commit) || self.args.refspec.is_some())
        })
    }

    pub async fn make_clone(&self, wanted: &Wanted) -> Result<()> {
        let call = self.call;
        let depth = self.depth(wanted);
        if depth.is_none() && self.args.depth.is_some_and(|depth| depth > 0) {
            call.warn("depth is ignored: a shallow clone needs a branch, a tag or a refspec");
        }
        let is_single_branch = depth.is_some() || self.args.single_branch;
        let branch = Some(self.version).filter(|version| {
            is_single_branch && *version != "HEAD" && !matches!(wanted, Wanted::Commit)
        });
        let clone = (self.program.clone().arg("clone"))
            .flag("--bare", self.is_bare())
            .option("--origin", Some(self.remote).filter(|_| !self.is_bare()))
            .option("--depth", depth)
            .option("--branch", branch)
            .flag("--single-branch", self.args.single_branch)
            .option("--reference", self.args.reference.non_empty())
            .option("--separate-git-dir", self.separate_folder.as_ref());
        self.change(clone.args([self.repo.as_str(), self.dest])).await?;
        if self.is_bare() && self.remote != "origin" {
            self.change(self.in_checkout().args(["remote", "add", self.remote, &self.repo]))
                .await?;
        }
        if let Some(refspec) = self.args.refspec.non_empty() {
            let fetch = self.in_checkout().arg("fetch").option("--depth", depth);
            self.change(fetch.args([self.remote, refspec])).await?;
        }
        Ok(())
    }

    /// Where the remote's branches are kept.
    fn heads(&self) -> String {
        if self.is_bare() { "refs/heads".into() } else { format!("refs/remotes/{}", self.remote) }
    }

    /// Fetches the wanted version. A tag that has moved is an error without `force`, unless the
    /// clone is bare or shallow.
    pub async fn fetch(&self, wanted: &Wanted, commit: &str) -> Result<()> {
        let Self { args, remote, version, .. } = *self;
        let depth = self.depth(wanted);
        let refspec = args.refspec.non_empty();
        let fetch = self.in_checkout().arg("fetch").flag("--force", args.force);
        let of_branch = |name: &str| format!("+refs/heads/{name}:{}/{name}", self.heads());
        if depth.is_some() {
            let only = match (refspec, wanted) {
                (Some(refspec), _) => refspec.to_owned(),
                (None, Wanted::Branch(name)) => of_branch(name),
                (None, _) => format!("+refs/tags/{version}:refs/tags/{version}"),
            };
            return self.change(fetch.option("--depth", depth).args([remote, &only])).await;
        }
        if self.is_bare() {
            let all = [remote, "+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"];
            return self.change(fetch.args(all).args(refspec)).await;
        }
        let all = fetch.clone().args(["--tags", remote]).args(refspec);
        self.change(all).await.context("Failed to download remote objects and refs")?;
        // A clone of a single branch fetches no other by itself.
        if let (Wanted::Branch(name), None) = (wanted, refspec)
            && self.commit_of(&format!("{}/{name}", self.heads())).await?.as_deref() != Some(commit)
        {
            self.change(fetch.args([remote, &of_branch(name)])).await?;
        }
        Ok(())
    }

    pub async fn switch(&self, wanted: &Wanted) -> Result<()> {
        let target = match wanted {
            Wanted::Branch(name) => format!("{}/{name}", self.heads()),
            _ => self.version.into(),
        };
        if self.args.verify_commit {
            self.verify(&target, wanted).await?;
        }
        if self.is_bare() {
            return Ok(());
        }
        let checkout = self.in_checkout().arg("checkout");
        let checkout = match wanted {
            Wanted::Branch(name) => {
                // As in Ansible, a branch that is new here may not overwrite untracked files.
                let is_known = self.commit_of(&format!("refs/heads/{name}")).await?.is_some();
                if is_known {
                    self.ensure_no_commit_is_lost(name, &target).await?;
                }
                checkout.flag("--force", is_known).args(["-B", name])
            }
            _ => checkout.arg("--force"),
        };
        let switched = self.change(checkout.args([target.as_str(), "--"])).await;
        switched.with_context(|| format!("Failed to checkout {}", self.version))
    }

    /// Fails if moving `branch` to `target` would drop commits, where the release wants `force` for
    /// that. As in Ansible, the version `HEAD` needs none.
    async fn ensure_no_commit_is_lost(&self, branch: &str, target: &str) -> Result<()> {
        let may_drop = self.args.force || self.version == "HEAD";
        if may_drop || !self.call.release().git_keeps_local_commits() {
            return Ok(());
        }
        let only_here = format!("{target}..refs/heads/{branch}");
        let list = self.in_checkout().args(["rev-list", "-n", "1", &only_here, "--"]);
        ensure!(
            self.call.read(&list).await?.is_empty(),
            "{branch} has commits that {} lacks, and local commits will be lost; \
             set force to drop them",
            self.remote
        );
        Ok(())
    }

    /// Updates the submodules. Returns whether any of them changed.
    pub async fn update_submodules(&self) -> Result<bool> {
        let call = self.call;
        if !self.args.recursive
            || self.is_bare()
            || call.inspect(&join(self.dest, ".gitmodules"), Extra::Nothing).await?.entry.is_none()
        {
            return Ok(false);
        }
        let before = self.value(&["submodule", "status", "--recursive"]).await?;
        self.change(self.in_checkout().args(["submodule", "sync"])).await?;
        let update = (self.in_checkout().args(["submodule", "update", "--init", "--recursive"]))
            .flag("--remote", self.args.track_submodules)
            .flag("--force", self.args.force);
        self.change(update).await?;
        Ok(before != self.value(&["submodule", "status", "--recursive"]).await?)
    }

    async fn verify(&self, target: &str, wanted: &Wanted) -> Result<()> {
        let is_annotated = matches!(wanted, Wanted::Tag)
            && self.value(&["cat-file", "-t", target]).await?.as_deref() == Some("tag");
        let command = if is_annotated { "verify-tag" } else { "verify-commit" };
        let result = self.call.query(&self.in_checkout().args([command, "--raw", target])).await?;
        ensure!(
            result.is_ok(),
            "Failed to verify GPG signature of commit/tag \"{}\"",
            self.version
        );
        // gpg names the key that signed first, and its primary key last.
        let valid = result.stderr.lines().find_map(|line| line.strip_prefix("[GNUPG:] VALIDSIG "));
        let fields = valid.unwrap_or_default().split_whitespace();
        let signers = [fields.clone().next(), fields.clone().next_back()];
        let allowed = self.args.gpg_whitelist.as_ref().unwrap_or(&self.args.gpg_allowlist);
        ensure!(
            allowed.is_empty() || allowed.iter().any(|key| signers.contains(&Some(key.as_str()))),
            "The gpg_allowlist does not include the public key \"{}\" for this commit",
            signers[0].unwrap_or_default()
        );
        Ok(())
    }
}
