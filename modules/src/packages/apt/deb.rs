//! Installing `.deb` files: apt installs what they depend on, and dpkg the files themselves.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

use super::transaction::{self, Action, dpkg_options, run_uninterruptibly, unattended};
use super::{AptArgs, State};
use crate::files::join;
use crate::network::{HttpOptions, download};
use crate::packages::dpkg::{self, Database, versions_compare_as};
use crate::program::{CommandLine, CommandResult, command_line};
use crate::{Call, Reply};

struct Deb {
    path: String,
    /// The package's name, with its architecture.
    name: String,
    version: String,
    /// The names in its relations to other packages.
    depends: Vec<String>,
    recommends: Vec<String>,
    replaces: Vec<String>,
}

impl Deb {
    async fn read(call: &Call<'_>, path: String) -> Result<Self> {
        const FORMAT: &str = concat!(
            r"${Package}:${Architecture}\t${Version}\t",
            r"${Pre-Depends},${Depends}\t${Recommends}\t${Replaces}"
        );
        let shown =
            call.read(&command_line!["dpkg-deb", "-W", "--showformat", FORMAT, &path]).await?;
        let fields = <[&str; 5]>::try_from(shown.split('\t').collect::<Vec<_>>());
        let [name, version, depends, recommends, replaces] = fields
            .ok()
            .with_context(|| format!("{path} has a control file that cannot be read"))?;
        Ok(Self {
            name: name.into(),
            version: version.into(),
            depends: names_in(depends),
            recommends: names_in(recommends),
            replaces: names_in(replaces),
            path,
        })
    }
}

/// `a (>= 1), b:any | c` names a, b and c.
fn names_in(relations: &str) -> Vec<String> {
    let names = relations.split([',', '|']).map(|relation| stem(relation.trim()));
    names.filter(|name| !name.is_empty()).map(String::from).collect()
}

fn stem(name: &str) -> &str {
    name.split([':', ' ', '(']).next().unwrap_or_default()
}

pub(super) async fn install(call: &Call<'_>, args: &AptArgs, sources: &str) -> Result<Reply> {
    ensure!(args.state == State::Present, "deb only supports state=present");
    call.with_temporary_folder(async |folder| {
        let database = dpkg::list(call).await?;
        let mut pending = Vec::new();
        for path in collect_files(call, sources, folder).await? {
            let deb = Deb::read(call, path).await?;
            if needs_install(call, args, &deb, &database).await? {
                pending.push(deb);
            }
        }
        if pending.is_empty() {
            return Ok(Reply::new(false));
        }
        install_all(call, args, &pending, &database).await
    })
    .await
}

/// Puts each file, or a link to it, in `folder` under a name that ends in `.deb`. apt recognizes a
/// file only by that ending.
async fn collect_files(call: &Call<'_>, sources: &str, folder: &str) -> Result<Vec<String>> {
    const LINK: &str = r#"[ -f "$1" ] || fail "Unable to install package: there is no file $1"
        ln -s "$(readlink -f -- "$1")" "$2""#;
    // A comma in a lone URL is part of that URL.
    let is_one_url = sources.matches("://").count() == 1;
    let sources: Vec<_> = if is_one_url { vec![sources] } else { sources.split(',').collect() };
    let mut paths = Vec::new();
    for (number, source) in sources.into_iter().enumerate() {
        let path = join(folder, &format!("{number}.deb"));
        if source.contains("://") {
            download(call, HttpOptions::default(), source, &path).await?;
        } else {
            call.probe_slow(call.script(LINK).args([source, &path])).await?;
        }
        paths.push(path);
    }
    Ok(paths)
}

async fn needs_install(
    call: &Call<'_>,
    args: &AptArgs,
    deb: &Deb,
    database: &Database,
) -> Result<bool> {
    let Some(installed) = database.installed(&deb.name) else { return Ok(true) };
    if versions_compare_as(call, &installed.version, "eq", &deb.version).await? {
        return Ok(false);
    }
    let may_downgrade = args.allow_downgrade || args.force;
    ensure!(
        may_downgrade || versions_compare_as(call, &installed.version, "lt", &deb.version).await?,
        "A later version is already installed"
    );
    Ok(true)
}

async fn install_all(
    call: &Call<'_>,
    args: &AptArgs,
    debs: &[Deb],
    database: &Database,
) -> Result<Reply> {
    let needed = dependencies(call, args, debs).await?;
    let mut reply = transaction::run_on(call, args, Action::InstallDependencies, &needed).await?;
    // apt has marked all the dependencies as manually installed. Ansible installs by name only
    // those that a deb names, so the others are marked automatic. Later releases mark them all.
    let marks_all = call.release().marks_dependencies_of_deb_automatic();
    let is_named = |name: &str| {
        debs.iter()
            .flat_map(|deb| deb.depends.iter().chain(&deb.recommends))
            .any(|name_in_deb| name_in_deb == name)
    };
    let indirect: Vec<_> = needed
        .iter()
        .filter(|name| (marks_all || !is_named(stem(name))) && database.installed(name).is_none())
        .collect();
    if !indirect.is_empty() {
        call.change(&command_line!["apt-mark", "auto"].args(indirect)).await?;
    }
    let program = unattended("dpkg")
        .args(dpkg_options(args))
        .flag("--force-all", args.force)
        .arg("-i")
        .args(debs.iter().map(|deb| &deb.path));
    let mut result = run_when_unlocked(call, args, &program).await?;
    let earlier = |name: &str| reply.values.get(name).map(ToString::to_string).unwrap_or_default();
    result.stdout.insert_str(0, &earlier("stdout"));
    result.stderr.insert_str(0, &earlier("stderr"));
    let steps: String =
        debs.iter().map(|deb| format!("Inst {} ({})\n", deb.name, deb.version)).collect();
    reply.add_prepared_diff("packages", &steps, true);
    Ok(reply.with("changed", true).with_all(result.output()))
}

/// The packages that must be installed first. Fails if a package would have to go that no deb
/// replaces.
async fn dependencies(call: &Call<'_>, args: &AptArgs, debs: &[Deb]) -> Result<Vec<String>> {
    let recommends = format!("APT::Install-Recommends={}", args.install_recommends == Some(true));
    let program = command_line!["apt-get", "-q", "--simulate", "-o", recommends, "install"]
        .args(debs.iter().map(|deb| &deb.path));
    let simulation = call.query(&program).await?;
    let is_forced = args.force;
    if !simulation.is_ok() && !is_forced {
        let message = format!("Dependency is not satisfiable: {}", simulation.combined_output());
        return Err(simulation.failure(message).into_error());
    }
    let named_by = |step: &'static str| {
        simulation.stdout.lines().filter_map(move |line| line.strip_prefix(step)?.split(' ').next())
    };
    let is_replaced = |name: &str| {
        debs.iter().flat_map(|deb| &deb.replaces).any(|name_in_deb| name_in_deb == name)
    };
    if let Some(name) = named_by("Remv ").find(|name| !is_forced && !is_replaced(stem(name))) {
        bail!("Conflicts with the installed package '{name}'");
    }
    let is_given = |name: &str| debs.iter().any(|deb| stem(&deb.name) == stem(name));
    Ok(named_by("Inst ").filter(|name| !is_given(name)).map(String::from).collect())
}

/// Runs dpkg, and tries again while its database is locked. Unlike apt-get, dpkg does not wait for
/// its lock.
async fn run_when_unlocked(
    call: &Call<'_>,
    args: &AptArgs,
    program: &CommandLine,
) -> Result<CommandResult> {
    let started = Instant::now();
    loop {
        let result = run_uninterruptibly(call, args, program).await?;
        let is_locked = !result.is_ok() && result.stderr.contains("locked by another process");
        if !is_locked || started.elapsed() >= args.lock_timeout {
            return result.checked(program);
        }
        call.waiting_for("dpkg's lock");
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}
