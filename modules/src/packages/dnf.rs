//! `dnf` and `yum`.

use anyhow::{Context, Result, ensure};
use muster_inventory::{Map, Value, map};

use crate::catalogue::{Spec, module};
use crate::foresight::foresee;
use crate::program::{Words, words};
use crate::{Call, Reply};

pub const DNF: Spec = module(
    "dnf yum dnf5",
    "name|pkg:list state:absent,present,installed,removed,latest list use_backend:auto,yum,dnf,yum4,dnf4,dnf5=auto enablerepo:list \
     disablerepo:list conf_file:path disable_gpg_check:bool installroot:path releasever autoremove:bool exclude:list skip_broken:bool \
     update_cache|expire-cache:bool update_only:bool security:bool bugfix:bool enable_plugin:list disable_plugin:list disable_excludes \
     validate_certs:bool sslverify:bool allow_downgrade:bool install_repoquery:bool download_only:bool download_dir lock_timeout:int \
     install_weak_deps:bool allowerasing:bool nobest:bool best:bool cacheonly:bool",
    |call| Box::pin(dnf(call)),
)
.untried("dnf 5, yum 3, groups and modules");

async fn dnf(call: &Call<'_>) -> Result<Reply> {
    call.at_most_one_of(&["name", "list"])?;
    call.at_most_one_of(&["best", "nobest"])?;
    let program = with_options(
        call,
        call.first_of(&["dnf", "yum"]).await?.context("the host has neither dnf nor yum")?,
    );
    let _turn = call.take_turn("dnf").await?;
    if call.flag("update_cache") {
        call.change(&program.clone().all(["makecache", "--refresh"])).await?;
    }
    if call.has("list") {
        return list(call, &program).await;
    }
    let names: Vec<_> = call
        .operands("name")?
        .iter()
        .flat_map(|names| names.split(','))
        .map(|name| name.trim().to_owned())
        .filter(|name| !name.is_empty())
        .collect();
    foresee!(call, async {
        for name in &names {
            is_installed(call, name).await.ok();
        }
    });
    let (mut there, mut missing) = (Vec::new(), Vec::new());
    for name in &names {
        if is_installed(call, name).await? { &mut there } else { &mut missing }.push(name.clone());
    }
    let unsure =
        || missing.iter().filter(|name| name.starts_with('@') || name.contains('*')).cloned();
    let steps = match call.text("state").unwrap_or(if call.flag("autoremove") {
        "absent"
    } else {
        "present"
    }) {
        "absent" | "removed" => vec![("remove", there.into_iter().chain(unsure()).collect())],
        "latest" if names == ["*"] => vec![("upgrade", names)],
        "latest" if call.flag("update_only") => vec![("upgrade", there)],
        "latest" => vec![("upgrade", there), ("install", missing)],
        _ => vec![("install", missing)],
    };
    let steps = steps
        .into_iter()
        .filter(|(_, names)| !names.is_empty())
        .chain(call.flag("autoremove").then(|| ("autoremove", Vec::new())));
    let mut results = Vec::new();
    for (action, names) in steps {
        let on = async |names: &[String]| {
            carry_out(
                call,
                program.clone().word(action).all(names.iter().filter(|name| *name != "*")),
            )
            .await
        };
        match on(&names).await? {
            Some(done) => results.extend(done),
            None => {
                for name in names.chunks(1) {
                    results.extend(on(name).await?.unwrap_or_default());
                }
            }
        }
    }
    let message = if results.is_empty() { "Nothing to do" } else { "" };
    Ok(Reply::new(!results.is_empty())
        .with_all(map! { "msg" => message, "rc" => 0, "results" => Value::from_iter(results) }))
}

fn rpm(call: &Call<'_>) -> Words {
    words!["rpm"].option("--root", call.filled("installroot"))
}

async fn is_installed(call: &Call<'_>, name: &str) -> Result<bool> {
    if name.starts_with('@') || name.contains(['*', '<', '>', '=']) || name.ends_with(".rpm") {
        return Ok(false);
    }
    Ok(call.ask(&rpm(call).all(["-q", name])).await?.is_ok()
        || call.ask(&rpm(call).all(["-q", "--whatprovides", name])).await?.is_ok())
}

fn with_options(call: &Call<'_>, manager: &str) -> Words {
    let lists = [
        ("disablerepo", "disablerepo"),
        ("enablerepo", "enablerepo"),
        ("exclude", "exclude"),
        ("enable_plugin", "enableplugin"),
        ("disable_plugin", "disableplugin"),
    ];
    let texts = [
        ("conf_file", "config"),
        ("installroot", "installroot"),
        ("releasever", "releasever"),
        ("disable_excludes", "disableexcludes"),
        ("download_dir", "downloaddir"),
    ];
    let valued = lists.iter().chain(&texts).flat_map(|(name, option)| {
        call.list(name).into_iter().map(move |value| format!("--{option}={value}"))
    });
    let switches = [
        ("disable_gpg_check", "nogpgcheck"),
        ("skip_broken", "skip-broken"),
        ("download_only", "downloadonly"),
    ];
    let switches = switches.into_iter().chain(
        ["security", "bugfix", "allowerasing", "nobest", "best", "cacheonly"]
            .map(|name| (name, name)),
    );
    let off = [
        ("validate_certs", "sslverify"),
        ("sslverify", "sslverify"),
        ("install_weak_deps", "install_weak_deps"),
    ];
    (words![manager].all(valued))
        .all(switches.filter(|(name, _)| call.flag(name)).map(|(_, option)| format!("--{option}")))
        .all(
            off.iter()
                .filter(|(name, _)| call.choice(name) == Some(false))
                .map(|(_, option)| format!("--setopt={option}=0")),
        )
        .flag("--setopt=clean_requirements_on_remove=0", !call.flag("autoremove"))
}

/// A line for each package that came or went. `None` if it would downgrade one, and may not.
async fn carry_out(call: &Call<'_>, program: Words) -> Result<Option<Vec<String>>> {
    let trial = call.ask(&program.clone().word("--assumeno")).await?;
    let said = trial.said();
    if !said.contains("Transaction Summary") {
        let is_absent = program.words.iter().any(|word| word == "remove")
            && said.to_lowercase().contains("no match");
        return if is_absent {
            Ok(Some(Vec::new()))
        } else {
            trial.checked(&program).map(|_| Some(Vec::new()))
        };
    }
    if said.contains("Downgrading:") && !call.flag("allow_downgrade") {
        return Ok(None);
    }
    if call.is_check() {
        return Ok(Some(vec![
            "Check mode: No changes made, but would have if not in check mode".into(),
        ]));
    }
    let before = call.read(&rpm(call).word("-qa")).await?;
    call.change(&program.word("-y").steady()).await?;
    let after = call.read(&rpm(call).word("-qa")).await?;
    let only_in = |these: &str, those: &str, word: &str| {
        these
            .lines()
            .filter(|line| !those.lines().any(|other| other == *line))
            .map(|line| format!("{word}: {line}"))
            .collect::<Vec<_>>()
    };
    let results =
        [only_in(&after, &before, "Installed"), only_in(&before, &after, "Removed")].concat();
    Ok(Some(if results.is_empty() { vec!["Done".into()] } else { results }))
}

async fn list(call: &Call<'_>, program: &Words) -> Result<Reply> {
    let what = call.operand("list")?;
    ensure!(!what.starts_with("repos"), "list={what} is not supported");
    let queries = match what {
        "installed" | "available" | "upgrades" => vec![vec![format!("--{what}")]],
        "updates" => vec![vec!["--upgrades".into()]],
        name => vec![vec!["--installed".into(), name.into()], vec![name.into()]],
    };
    let mut results = Vec::<Map>::new();
    for query in queries {
        let state =
            if query.iter().any(|word| word == "--installed") { "installed" } else { "available" };
        let listed = call
            .read(
                &program
                    .clone()
                    .all([
                        "-q",
                        "repoquery",
                        "--qf",
                        r"%{name} %{epoch} %{version} %{release} %{arch} %{reponame}\n",
                    ])
                    .all(query),
            )
            .await?;
        results.extend(listed.lines().filter_map(|line| {
            let [name, epoch, version, release, arch, repo] = line.split(' ').collect::<Vec<_>>().try_into().ok()?;
            let (envra, nevra) = (format!("{epoch}:{name}-{version}-{release}.{arch}"), format!("{name}-{epoch}:{version}-{release}.{arch}"));
            let mut all = map! { "name" => name, "epoch" => epoch, "version" => version, "release" => release, "arch" => arch, "repo" => repo };
            all.extend(map! { "envra" => envra, "nevra" => nevra, "yumstate" => state });
            Some(all)
        }));
    }
    Ok(Reply::new(false).with("msg", "").with("results", Value::from_iter(results)))
}
