//! The host's dnf, and its command line for a task.

use anyhow::{Result, ensure};

use super::rpm::{self, Package};
use super::split_list;
use crate::Call;
use crate::packages::pattern::Pattern;
use crate::prefetch::prefetch;
use crate::program::{CommandLine, command_line};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Generation {
    Four,
    Five,
}

pub(super) struct Manager<'a> {
    pub call: &'a Call<'a>,
    pub generation: Generation,
    program: String,
    /// The options that every subcommand takes.
    options: Vec<String>,
}

impl<'a> Manager<'a> {
    pub async fn find(call: &'a Call<'a>, backend: &str) -> Result<Self> {
        let candidates: &[&str] = match backend {
            "dnf5" => &["dnf5"],
            "auto" | "yum" => &["dnf", "dnf5"],
            _ => &["dnf-3", "dnf4", "dnf"],
        };
        let search = || call.probe(call.script(include_str!("find.sh")).args(candidates));
        prefetch!(call, search(), rpm::installed(call));
        let found = search().await?;
        let is_five = found.text("file").ends_with("dnf5");
        let generation = if is_five { Generation::Five } else { Generation::Four };
        let program = found.text("program");
        let mut manager = Self { call, generation, program, options: options(call, generation) };
        manager.choose_repositories().await?;
        Ok(manager)
    }

    /// The command line for a subcommand. dnf 5 needs the options after the subcommand, and dnf 4
    /// takes them anywhere.
    pub fn command(&self, subcommand: &str) -> CommandLine {
        command_line![&self.program, subcommand].args(&self.options)
    }

    /// Adds the options for `disablerepo` and `enablerepo`. Ansible ignores a pattern that matches
    /// no repository, where dnf would fail, so such a pattern is left out.
    async fn choose_repositories(&mut self) -> Result<()> {
        let mut choices = Vec::new();
        for option in ["disablerepo", "enablerepo"] {
            choices.extend(split_list(self.call, option).into_iter().map(|text| (option, text)));
        }
        if choices.is_empty() {
            return Ok(());
        }
        let known = self.repositories("--all").await?;
        for (option, text) in choices {
            let pattern = Pattern::new(&text)?;
            if known.iter().any(|id| pattern.matches(id)) {
                self.options.push(format!("--{option}={text}"));
            }
        }
        Ok(())
    }

    /// The ids of the repositories that `filter`, an option of `repolist`, selects.
    pub async fn repositories(&self, filter: &str) -> Result<Vec<String>> {
        let listed = self.call.read(&self.command("repolist").args(["-q", filter])).await?;
        let rows = listed.lines().skip_while(|line| !line.starts_with("repo id")).skip(1);
        Ok(rows.filter_map(|row| row.split_whitespace().next()).map(String::from).collect())
    }

    /// For dnf 5: the ids of the groups that have this name or id, or else those of such
    /// environments. Each id has an `@` before it.
    pub async fn group_ids(&self, name: &str) -> Result<Vec<String>> {
        ensure!(!name.starts_with('-'), "the name of a group must not start with a dash");
        for kind in ["group", "environment"] {
            let program = command_line![&self.program, kind, "info"]
                .args(&self.options)
                .args(["-q", "-y", name]);
            let shown = self.call.read(&program.flag("--hidden", kind == "group")).await?;
            let fields = shown.lines().filter_map(|line| line.split_once(':'));
            let ids: Vec<_> = fields
                .filter(|(key, _)| key.trim() == "Id")
                .map(|(_, id)| format!("@{}", id.trim()))
                .collect();
            if !ids.is_empty() {
                return Ok(ids);
            }
        }
        Ok(Vec::new())
    }

    pub async fn query(&self, arguments: &[&str]) -> Result<Vec<Package>> {
        const FORMAT: &str = "%{name} %{epoch} %{version} %{release} %{arch} %{repoid}\n";
        // `-y` accepts the key of a repository whose metadata is signed.
        let program = self.command("repoquery").args(["-q", "-y", "--qf", FORMAT]).args(arguments);
        Ok(rpm::parse(&self.call.read(&program).await?))
    }
}

fn options(call: &Call<'_>, generation: Generation) -> Vec<String> {
    let is_five = generation == Generation::Five;
    let checks_signatures = !call.flag("disable_gpg_check");
    let best = call.optional_flag("nobest").map(|nobest| !nobest).or(call.optional_flag("best"));
    // Ansible sets most of these whatever dnf.conf says. A repository's own setting still wins.
    let settings = [
        ("gpgcheck", Some(checks_signatures)),
        ("localpkg_gpgcheck", Some(checks_signatures)),
        ("sslverify", call.optional_flag("sslverify")),
        ("install_weak_deps", call.optional_flag("install_weak_deps")),
        ("clean_requirements_on_remove", Some(call.flag("autoremove"))),
        ("best", best),
        ("skip_broken", is_five.then(|| call.flag("skip_broken"))),
        ("strict", (!is_five && call.flag("skip_broken")).then_some(false)),
    ];
    let mut options: Vec<_> = (settings.into_iter())
        .filter_map(|(name, on)| Some(format!("--setopt={name}={}", u8::from(on?))))
        .collect();
    let lists = [
        ("exclude", "exclude"),
        ("enable_plugin", "enableplugin"),
        ("disable_plugin", "disableplugin"),
    ];
    for (parameter, option) in lists {
        options.extend(split_list(call, parameter).iter().map(|item| format!("--{option}={item}")));
    }
    options.extend(call.non_empty("conf_file").map(|path| format!("--config={path}")));
    options.extend(call.non_empty("releasever").map(|release| format!("--releasever={release}")));
    options.extend(call.flag("disable_gpg_check").then(|| "--nogpgcheck".into()));
    options.extend(call.flag("cacheonly").then(|| "--cacheonly".into()));
    options.extend(call.non_empty("disable_excludes").map(|which| match generation {
        Generation::Four => format!("--disableexcludes={which}"),
        Generation::Five if which == "all" => "--setopt=disable_excludes=*".into(),
        Generation::Five => format!("--setopt=disable_excludes={which}"),
    }));
    // Ansible fills another root from the host's own repositories, for the host's own release.
    if let Some(root) = call.non_empty("installroot").filter(|root| *root != "/") {
        options.push(format!("--installroot={root}"));
        if is_five {
            options.push("--use-host-config".into());
        } else {
            const REPOSITORIES: &str =
                "--setopt=reposdir=/etc/yum.repos.d,/etc/yum/repos.d,/etc/distro.repos.d";
            options.extend((!call.has("conf_file")).then(|| REPOSITORIES.into()));
            options.extend((!call.has("releasever")).then(|| "--releasever=/".into()));
        }
    }
    options
}
