//! The host's dnf, and its command line for a task.

use anyhow::{Result, ensure};

use super::rpm::{self, Package};
use super::{Backend, DnfArgs, split_list};
use crate::Call;
use crate::arguments::TextField;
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
    pub args: &'a DnfArgs,
    pub generation: Generation,
    program: String,
    /// The options that every subcommand takes.
    options: Vec<String>,
}

impl<'a> Manager<'a> {
    pub async fn find(call: &'a Call<'a>, args: &'a DnfArgs, backend: Backend) -> Result<Self> {
        let candidates: &[&str] = match backend {
            Backend::Dnf5 => &["dnf5"],
            Backend::Auto | Backend::Yum => &["dnf", "dnf5"],
            Backend::Dnf | Backend::Yum4 | Backend::Dnf4 => &["dnf-3", "dnf4", "dnf"],
        };
        let search = || call.probe(call.script(include_str!("find.sh")).args(candidates));
        prefetch!(call, search(), rpm::installed(call, args));
        let found = search().await?;
        let is_five = found.text("file").ends_with("dnf5");
        let generation = if is_five { Generation::Five } else { Generation::Four };
        let program = found.text("program");
        let mut manager =
            Self { call, args, generation, program, options: options(args, generation) };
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
        let DnfArgs { disablerepo, enablerepo, .. } = self.args;
        for (option, items) in [("disablerepo", disablerepo), ("enablerepo", enablerepo)] {
            choices.extend(split_list(items).into_iter().map(|text| (option, text)));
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

fn options(args: &DnfArgs, generation: Generation) -> Vec<String> {
    let is_five = generation == Generation::Five;
    let checks_signatures = !args.disable_gpg_check;
    let best = args.nobest.map(|nobest| !nobest).or(args.best);
    // Ansible sets most of these whatever dnf.conf says. A repository's own setting still wins.
    let settings = [
        ("gpgcheck", Some(checks_signatures)),
        ("localpkg_gpgcheck", Some(checks_signatures)),
        ("sslverify", Some(args.sslverify)),
        ("install_weak_deps", Some(args.install_weak_deps)),
        ("clean_requirements_on_remove", Some(args.autoremove)),
        ("best", best),
        ("skip_broken", is_five.then_some(args.skip_broken)),
        ("strict", (!is_five && args.skip_broken).then_some(false)),
    ];
    let mut options: Vec<_> = (settings.into_iter())
        .filter_map(|(name, on)| Some(format!("--setopt={name}={}", u8::from(on?))))
        .collect();
    let lists = [
        (&args.exclude, "exclude"),
        (&args.enable_plugin, "enableplugin"),
        (&args.disable_plugin, "disableplugin"),
    ];
    for (items, option) in lists {
        options.extend(split_list(items).iter().map(|item| format!("--{option}={item}")));
    }
    options.extend(args.conf_file.non_empty().map(|path| format!("--config={path}")));
    options.extend(args.releasever.non_empty().map(|release| format!("--releasever={release}")));
    options.extend(args.disable_gpg_check.then(|| "--nogpgcheck".into()));
    options.extend(args.cacheonly.then(|| "--cacheonly".into()));
    options.extend(args.disable_excludes.non_empty().map(|which| match generation {
        Generation::Four => format!("--disableexcludes={which}"),
        Generation::Five if which == "all" => "--setopt=disable_excludes=*".into(),
        Generation::Five => format!("--setopt=disable_excludes={which}"),
    }));
    // Ansible fills another root from the host's own repositories, for the host's own release.
    if let Some(root) = args.installroot.non_empty().filter(|root| *root != "/") {
        options.push(format!("--installroot={root}"));
        if is_five {
            options.push("--use-host-config".into());
        } else {
            const REPOSITORIES: &str =
                "--setopt=reposdir=/etc/yum.repos.d,/etc/yum/repos.d,/etc/distro.repos.d";
            options.extend(args.conf_file.is_none().then(|| REPOSITORIES.into()));
            options.extend(args.releasever.is_none().then(|| "--releasever=/".into()));
        }
    }
    options
}
