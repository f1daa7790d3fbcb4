//! `muster galaxy`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use muster_galaxy::{
    CollectionRequirement, Installer, Notice, Options, Requirements, RoleRequirement,
    collection_roots, installed_collections, installed_roles,
};
use muster_inventory::{Config, UsageError, expand_path, mask};
use muster_values::yaml::{YamlStyle, to_yaml};
use muster_values::{Map, Value, map};

use super::{load_ansible_config, print_lines, warn_all};
use crate::output::printable;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
    #[arg(short, long, hide = true, global = true, action = clap::ArgAction::Count)]
    verbose: u8,
}

#[derive(clap::Subcommand)]
pub enum Command {
    #[command(flatten)]
    Either(Action),
    /// Install or list only roles
    #[command(subcommand)]
    Role(Action),
    /// Install or list only collections
    #[command(subcommand)]
    Collection(Action),
}

#[derive(clap::Subcommand)]
pub enum Action {
    /// Install from Galaxy servers, git, archives and folders
    Install(Install),
    /// List what is installed, with its versions
    List(List),
}

#[derive(clap::Args)]
pub struct Install {
    /// A role as SOURCE[,VERSION[,NAME]], or a collection as NAME[:RANGE], a path or a URL
    names: Vec<String>,
    /// Install what this requirements.yml lists
    #[arg(short, long, value_name = "FILE", alias = "role-file")]
    requirements_file: Option<String>,
    /// Install into this folder, and not the first of roles_path or collections_path
    #[arg(short, long, value_name = "DIR", aliases = ["roles-path", "collections-path"])]
    path: Option<String>,
    /// Replace what is installed
    #[arg(short, long)]
    force: bool,
    /// Replace its dependencies too
    #[arg(long, conflicts_with = "no_deps")]
    force_with_deps: bool,
    /// Install no dependencies
    #[arg(short, long)]
    no_deps: bool,
    /// Go on when one cannot be fetched
    #[arg(short, long)]
    ignore_errors: bool,
    /// Take the newest fitting version of each collection, even if an older one is installed
    #[arg(short = 'U', long)]
    upgrade: bool,
    /// Take pre-releases of collections too
    #[arg(long)]
    pre: bool,
    /// Ask no server for collections
    #[arg(long)]
    offline: bool,
    /// The Galaxy server's URL, or its name in server_list
    #[arg(short, long, value_name = "SERVER")]
    server: Option<String>,
    /// The token for that server
    #[arg(long, value_name = "TOKEN", alias = "api-key")]
    token: Option<String>,
    /// Accept any TLS certificate
    #[arg(short = 'c', long)]
    ignore_certs: bool,
    /// How long a server may be silent [default: 60]
    #[arg(long, value_name = "SECONDS")]
    timeout: Option<u64>,
    /// Install although gpg_keyring is set; muster verifies no signatures
    #[arg(long)]
    disable_gpg_verify: bool,
    /// muster keeps no cache of a server's answers.
    #[arg(long, hide = true, alias = "clear-response-cache")]
    no_cache: bool,
}

#[derive(clap::Args)]
pub struct List {
    /// List only this one
    name: Option<String>,
    /// Look in this folder too
    #[arg(short, long, value_name = "DIR", aliases = ["roles-path", "collections-path"])]
    path: Vec<String>,
    /// How to print collections
    #[arg(long, value_enum, default_value_t = ListFormat::Human)]
    format: ListFormat,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum ListFormat {
    Human,
    Json,
    Yaml,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// Names are roles, and a requirements file has both kinds.
    Either,
    Role,
    Collection,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let config = load_ansible_config()?;
    let (kind, action) = match args.command {
        Command::Either(action) => (Kind::Either, action),
        Command::Role(action) => (Kind::Role, action),
        Command::Collection(action) => (Kind::Collection, action),
    };
    match action {
        Action::Install(args) => install(kind, args, &config)?,
        Action::List(args) if kind == Kind::Collection => list_collections(&args, &config)?,
        Action::List(args) => list_roles(&args, &config)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn install(kind: Kind, args: Install, config: &Config) -> Result<()> {
    let Requirements { roles, collections } = requirements(kind, &args)?;
    let options = Options {
        force: args.force,
        force_with_deps: args.force_with_deps,
        no_deps: args.no_deps,
        ignore_errors: args.ignore_errors,
        upgrade: args.upgrade,
        pre: args.pre,
        offline: args.offline,
        ignore_certs: args.ignore_certs,
        disable_gpg_verify: args.disable_gpg_verify,
        server: args.server,
        token: args.token,
        timeout_seconds: args.timeout,
    };
    let installer = Installer::new(config, &options, &show)?;
    let folder = |configured: Vec<PathBuf>| {
        let chosen = args.path.iter().flat_map(|path| folders_in(path));
        chosen.chain(configured).next().context("the search path is empty")
    };
    if roles.is_empty() && collections.is_empty() {
        show(Notice::Progress("Skipping install, no requirements found".into()));
    }
    if !roles.is_empty() {
        // A job uses what its machine already has, so that it also runs where no server is in reach.
        let others = Config::requirements_folder().map(|_| config.roles_path()).unwrap_or_default();
        installer.install_roles(roles, &folder(config.roles_path())?, &others)?;
    }
    if !collections.is_empty() {
        installer.install_collections(collections, &folder(config.collections_path())?)?;
    }
    Ok(())
}

/// As in Ansible, `-p` takes a search path.
fn folders_in(path: &str) -> impl Iterator<Item = PathBuf> {
    path.split(':').filter(|folder| !folder.is_empty()).map(expand_path)
}

fn requirements(kind: Kind, args: &Install) -> Result<Requirements> {
    let names = args.names.iter();
    let mut wanted = Requirements::default();
    match (&args.requirements_file, args.names.is_empty()) {
        (Some(file), true) => wanted = Requirements::read(&expand_path(file))?,
        (None, false) if kind == Kind::Collection => {
            let collections = names.map(|name| CollectionRequirement::from_word(name));
            wanted.collections = collections.collect::<Result<_>>()?;
        }
        (None, false) => {
            wanted.roles =
                names.map(|name| RoleRequirement::from_word(name)).collect::<Result<_>>()?;
        }
        _ => bail!(UsageError("give either names, or a requirements file with -r".into())),
    }
    match kind {
        Kind::Role => wanted.collections.clear(),
        Kind::Collection => wanted.roles.clear(),
        Kind::Either if args.path.is_some() && !wanted.collections.is_empty() => {
            warn_all(["the file's collections are left out, since -p is the folder for roles; \
                       install them with `muster galaxy collection install -r`"
                .into()]);
            wanted.collections.clear();
        }
        Kind::Either => {}
    }
    Ok(wanted)
}

/// An installation goes on if nobody reads its progress.
fn show(notice: Notice) {
    match notice {
        Notice::Warning(text) => warn_all([text]),
        Notice::Progress(mut text) => {
            mask(&mut text, []);
            print_lines(printable(&text).as_bytes()).ok();
        }
    }
}

impl List {
    fn folders(&self) -> Vec<PathBuf> {
        self.path.iter().flat_map(|path| folders_in(path)).collect()
    }

    fn wants(&self, name: &str) -> bool {
        self.name.as_ref().is_none_or(|wanted| wanted == name)
    }
}

fn list_roles(args: &List, config: &Config) -> Result<()> {
    ensure!(
        args.format == ListFormat::Human,
        UsageError("--format is only for collections".into())
    );
    for folder in [args.folders(), config.roles_path()].concat() {
        let roles = installed_roles(&folder).into_iter().filter(|(name, _)| args.wants(name));
        let lines = roles.map(|(name, version)| {
            format!("- {name}, {}", version.as_deref().unwrap_or("(unknown version)"))
        });
        print_folder(&folder, lines.collect())?;
    }
    Ok(())
}

fn list_collections(args: &List, config: &Config) -> Result<()> {
    let mut by_folder = Map::new();
    for folder in collection_roots(config, &args.folders()) {
        let mut found = installed_collections(&folder);
        found.retain(|(name, _)| args.wants(name));
        if args.format == ListFormat::Human {
            let lines = found.iter().map(|(name, version)| format!("{name:40} {version}"));
            print_folder(&folder, lines.collect())?;
        } else if !found.is_empty() {
            let versions = found.into_iter().flat_map(|(name, version)| {
                map! { name => map! { "version" => version } }
            });
            by_folder.extend(map! { folder.display().to_string() => Map::from_iter(versions) });
        }
    }
    let text = match args.format {
        ListFormat::Human => return Ok(()),
        ListFormat::Json => serde_json::to_string(&Value::from(by_folder))?,
        ListFormat::Yaml => to_yaml(&by_folder.into(), YamlStyle::default())?,
    };
    print_lines(printable(&text).as_bytes())
}

fn print_folder(folder: &Path, lines: Vec<String>) -> Result<()> {
    if lines.is_empty() {
        return Ok(());
    }
    print_lines(printable(&format!("# {}\n{}", folder.display(), lines.join("\n"))).as_bytes())
}
