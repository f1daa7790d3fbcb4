//! `pip`. It alone needs Python on the host, being about Python.

use anyhow::{Context, Result, ensure};
use muster_inventory::{Value, map};

use crate::catalogue::{Spec, module};
use crate::files::{Also, join};
use crate::program::{Words, words};
use crate::{Call, Reply};

pub const PIP: Spec = module(
    "pip",
    "name:list version requirements state:absent,forcereinstall,latest,present=present virtualenv:path virtualenv_site_packages:bool \
     virtualenv_command=virtualenv virtualenv_python extra_args editable:bool chdir:path executable:path umask break_system_packages:bool",
    |call| Box::pin(pip(call)),
);

async fn pip(call: &Call<'_>) -> Result<Reply> {
    call.at_least_one_of(&["name", "requirements"])?;
    call.at_most_one_of(&["name", "requirements"])?;
    call.at_most_one_of(&["executable", "virtualenv"])?;
    let (state, names) = (call.word("state"), names(call)?);
    let start = |program: Words| {
        program.inside(call.filled("chdir")).umask(call.filled("umask").map(str::to_owned))
    };
    let environment = call
        .filled("virtualenv")
        .map(|path| call.filled("chdir").map_or(path.into(), |folder| join(folder, path)));
    let mut reply = Reply::new(false).with_all(map! { "name" => call.value("name"), "state" => state, "virtualenv" => environment.clone() });
    reply.values.extend(
        map! { "version" => call.value("version"), "requirements" => call.value("requirements") },
    );
    if let Some(path) = &environment
        && call.look(&join(path, "bin/activate"), Also::Nothing).await?.entry.is_none()
    {
        let make = words![]
            .split(call.word("virtualenv_command"))?
            .flag("--system-site-packages", call.flag("virtualenv_site_packages"));
        call.change(&start(
            make.all(call.filled("virtualenv_python").map(|python| format!("-p{python}")))
                .word(path),
        ))
        .await?;
        reply.changed_if(true);
        if call.is_check() {
            return Ok(reply);
        }
    }
    let program = match (&environment, call.filled("executable")) {
        (Some(path), _) => words![join(path, "bin/pip")],
        (_, Some(executable)) => words![executable],
        _ => words![
            call.first_of(&["pip3", "pip"])
                .await?
                .context("Unable to find pip; it needs to be installed")?
        ],
    };
    let program = start(if call.flag("break_system_packages") {
        program.env("PIP_BREAK_SYSTEM_PACKAGES", 1)
    } else {
        program
    });
    if names.is_empty() && !call.has("requirements") {
        call.warn("No valid name or requirements file found.");
        return Ok(reply);
    }
    let list = program.clone().all(["list", "--format=freeze"]);
    let before = call.read(&list).await?;
    let action: &[&str] = match state {
        "absent" => &["uninstall", "-y"],
        "latest" => &["install", "-U"],
        "forcereinstall" => &["install", "-U", "--force-reinstall"],
        _ => &["install"],
    };
    let program = program
        .all(action)
        .split(call.word("extra_args"))?
        .option("-r", call.filled("requirements"));
    let program = names
        .iter()
        .fold(program, |program, name| program.flag("-e", call.flag("editable")).word(name));
    if call.is_check() {
        let is_unknown = call.has("requirements")
            || call.has("extra_args")
            || !["present", "absent"].contains(&state);
        reply.changed_if(
            is_unknown || names.iter().any(|name| is_listed(&before, name) != call.is_wanted()),
        );
        return Ok(reply);
    }
    let ran = call.change(&program).await?;
    reply.changed_if(state == "forcereinstall" || before != call.read(&list).await?);
    Ok(reply.with("cmd", Value::from_iter(&program.words)).with_all(ran.output()))
}

/// Splitting at commas also splits `a>1,<2`, which is put together again.
fn names(call: &Call<'_>) -> Result<Vec<String>> {
    let mut names: Vec<String> = Vec::new();
    for part in
        call.operands("name")?.iter().map(|part| part.trim()).filter(|part| !part.is_empty())
    {
        match names.last_mut().filter(|last| {
            part.starts_with(['<', '>', '=', '!', '~']) || last.contains('[') && !last.contains(']')
        }) {
            Some(last) => *last += &format!(",{part}"),
            None => names.push(part.into()),
        }
    }
    if let Some(version) = call.filled("version") {
        ensure!(
            names.len() == 1 && call.word("state") != "latest",
            "version goes with one name, and not with state=latest"
        );
        names = vec![format!(
            "{}{}{version}",
            names.concat(),
            if version.starts_with(|c: char| c.is_ascii_digit()) { "==" } else { "" }
        )];
    }
    Ok(names)
}

fn is_listed(frozen: &str, wanted: &str) -> bool {
    let plain = |text: &str| {
        text.split(['<', '>', '=', '!', '~', '[', ' '])
            .next()
            .unwrap_or_default()
            .to_lowercase()
            .replace(['_', '.'], "-")
    };
    let exact = wanted.split_once("==").map(|(_, version)| version.trim());
    frozen.lines().filter_map(|line| line.split_once("==")).any(|(name, version)| {
        plain(name) == plain(wanted) && exact.is_none_or(|exact| exact == version)
    })
}
