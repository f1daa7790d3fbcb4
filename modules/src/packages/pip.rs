//! `pip`. It alone needs Python on the host, being about Python.

use anyhow::{Context, Result, ensure};
use muster_inventory::{Value, map};
use muster_tasks::Fields;

use crate::bridge::Interpreter;
use crate::catalogue::{Spec, module};
use crate::files::join;
use crate::program::{Ran, Words, split_words, words};
use crate::{Call, Reply};

pub const PIP: Spec = module(
    "pip",
    "name:list version requirements state:absent,forcereinstall,latest,present=present virtualenv:path \
     virtualenv_site_packages:bool virtualenv_command:path=virtualenv virtualenv_python extra_args editable:bool \
     chdir:path executable:path umask break_system_packages:bool",
    |call| Box::pin(pip(call)),
);

/// pip runs in /tmp by default, so Python must not import from the working directory, as it would with `-m pip`.
const SAFE_PATH: &str = "import sys; sys.path[:] = filter(None, sys.path)\n";

async fn pip(call: &Call<'_>) -> Result<Reply> {
    call.at_least_one_of(&["name", "requirements"])?;
    call.at_most_one_of(&["name", "requirements"])?;
    call.at_most_one_of(&["executable", "virtualenv"])?;
    let names = names(call)?;
    let umask = umask(call)?;
    let virtualenv = call
        .filled("virtualenv")
        .map(|path| call.filled("chdir").map_or(path.into(), |folder| join(folder, path)));
    let mut reply = Reply::new(false).with_all(map! {
        "name" => call.value("name"),
        "version" => call.value("version"),
        "state" => call.word("state"),
        "requirements" => call.value("requirements"),
        "virtualenv" => virtualenv.clone(),
    });
    let mut host = survey(call, virtualenv.as_deref()).await?;
    if let Some(path) = virtualenv.as_deref().filter(|_| !host.has("exists")) {
        reply.changed_if(true);
        if call.is_check() {
            return Ok(reply);
        }
        let create = creation(call, path).await?.inside(call.filled("chdir")).umask(umask.clone());
        call.change(&create).await?;
        host = survey(call, Some(path)).await?;
    }
    let program = find_pip(call, virtualenv.as_deref(), &host).await?.umask(umask);
    if names.is_empty() && call.filled("requirements").is_none() {
        call.warn("No valid name or requirements file found.");
    } else if call.is_check() {
        reply.changed_if(would_change(call, &program, &names, virtualenv.as_deref()).await?);
    } else {
        let done = converge(call, &program, &names).await?;
        let was_created = reply.is("changed");
        reply = reply.with_all(done.values);
        reply.changed_if(was_created);
    }
    Ok(reply)
}

async fn survey(call: &Call<'_>, virtualenv: Option<&str>) -> Result<Fields> {
    let script = call.script(include_str!("pip.sh"));
    call.probe(script.var("VIRTUALENV", virtualenv.unwrap_or_default())).await
}

fn umask(call: &Call<'_>) -> Result<Option<String>> {
    let Some(text) = call.filled("umask") else { return Ok(None) };
    let mask = u32::from_str_radix(text.trim().trim_start_matches("0o"), 8);
    Ok(Some(format!("{:o}", mask.ok().context("umask must be an octal integer")? & 0o777)))
}

/// The Python that would run Ansible's modules on this host.
struct Python {
    path: String,
    has_pip: bool,
}

impl Python {
    async fn find(call: &Call<'_>) -> Result<Self> {
        const ASK: &str =
            "print(sys.executable)\ntry:\n import pip; print('pip')\nexcept ImportError:\n pass";
        let script =
            call.script(r#"field python; "$@" -c "$CODE""#).var("CODE", [SAFE_PATH, ASK].concat());
        let script = Interpreter::of(b"#!python", call)?.into_script(script, "pip");
        let said = call.probe(script).await?.text("python");
        let mut lines = said.lines();
        let path = lines.next().context("the host's Python did not give its path")?.into();
        Ok(Self { path, has_pip: lines.next().is_some() })
    }
}

/// The command that makes a virtual environment.
async fn creation(call: &Call<'_>, path: &str) -> Result<Words> {
    let command = split_words(call.word("virtualenv_command"))?;
    let first = command.first().context("virtualenv_command is empty")?;
    let is_venv = first == "pyvenv"
        || command.iter().any(|word| word == "-mvenv")
        || command.windows(2).any(|pair| pair == ["-m", "venv"]);
    let python = match call.filled("virtualenv_python") {
        Some(python) => Some(python.to_owned()),
        None if is_venv => None,
        None => Some(Python::find(call).await?.path),
    };
    ensure!(
        !is_venv || python.is_none(),
        "virtualenv_python should not be used when using the venv module or pyvenv as virtualenv_command"
    );
    Ok(words![]
        .all(command)
        .flag("--system-site-packages", call.flag("virtualenv_site_packages"))
        .all(python.map(|python| format!("-p{python}")))
        .word(path))
}

/// pip's command, with its environment and working directory.
async fn find_pip(call: &Call<'_>, virtualenv: Option<&str>, host: &Fields) -> Result<Words> {
    const RUN_PIP: &str =
        "import runpy; runpy.run_module('pip', run_name='__main__', alter_sys=True)";
    let mut program =
        if let Some(path) = virtualenv {
            let bin = join(path, "bin");
            // A package's build may need a program of another package in the environment.
            words![join(&bin, if host.has("pip3") { "pip3" } else { "pip" })]
                .env("PATH", format!("{bin}:{}", host.text("path")))
        } else if let Some(executable) = call.filled("executable") {
            words![executable]
        } else {
            match Python::find(call).await? {
                Python { path, has_pip: true } => words![path, "-c", [SAFE_PATH, RUN_PIP].concat()],
                Python { has_pip: false, .. } => {
                    let found = call.first_of(&["pip3"]).await?;
                    words![found.context(
                        "Unable to find any of pip3 to use.  pip needs to be installed."
                    )?]
                }
            }
        };
    if call.flag("break_system_packages") {
        program = program.env("PIP_BREAK_SYSTEM_PACKAGES", 1);
    }
    // A relative `virtualenv` was found from the login's folder, so pip must start there too.
    let is_relative = virtualenv.is_some_and(|path| !path.starts_with('/'));
    let default_folder = host.filled("temporary").filter(|_| !is_relative);
    Ok(program.inside(call.filled("chdir").or(default_folder.as_deref())))
}

async fn installed(call: &Call<'_>, pip: &Words) -> Result<String> {
    call.read(&pip.clone().all(["list", "--format=freeze"])).await
}

async fn would_change(
    call: &Call<'_>,
    pip: &Words,
    names: &[String],
    virtualenv: Option<&str>,
) -> Result<bool> {
    let is_predictable = ["present", "absent"].contains(&call.word("state"))
        && !names.is_empty()
        && call.filled("extra_args").is_none()
        && !call.flag("editable");
    if !is_predictable {
        return Ok(true);
    }
    let python = match virtualenv {
        Some(path) => join(path, "bin/python"),
        None => Python::find(call).await?.path,
    };
    let question = serde_json::json!({ "names": names, "listed": installed(call, pip).await? });
    let check = words![python, "-c", [SAFE_PATH, include_str!("pip_check.py")].concat()];
    let answer = call.read(&check.input(question.to_string())).await?;
    let are_met: Vec<bool> = serde_json::from_str(&answer)?;
    Ok(are_met.contains(&!call.is_wanted()))
}

async fn converge(call: &Call<'_>, pip: &Words, names: &[String]) -> Result<Reply> {
    let action: &[&str] = match call.word("state") {
        "absent" => &["uninstall", "-y"],
        "latest" => &["install", "-U"],
        "forcereinstall" => &["install", "-U", "--force-reinstall"],
        _ => &["install"],
    };
    let extra = split_words(call.word("extra_args"))?;
    // As in Ansible, `editable` applies to the first name only.
    let is_editable = call.flag("editable") && !extra.iter().any(|word| word == "-e");
    let program = (pip.clone().all(action).all(extra).flag("-e", is_editable).all(names))
        .option("-r", call.filled("requirements"));
    // pip installs from version control on every run, and a requirements file may name such a source.
    let is_checkout =
        |name: &String| ["git+", "hg+", "svn+", "bzr+"].iter().any(|start| name.starts_with(start));
    let compares_lists = call.is_wanted() && (names.is_empty() || names.iter().any(is_checkout));
    let before = if compares_lists { Some(installed(call, pip).await?) } else { None };
    let ran = call.try_change(&program).await?;
    let command = Value::from_iter(&program.words);
    let was_absent = !call.is_wanted() && ran.rc == 1 && ran.said().contains("not installed");
    if !ran.is_ok() && !was_absent {
        return Err(ran.failure(failure_message(&ran)).with("cmd", command).into_error());
    }
    let changed = match before {
        Some(before) => before != installed(call, pip).await?,
        None if call.is_wanted() => ran.stdout.contains("Successfully installed"),
        None => ran.stdout.contains("Successfully uninstalled"),
    };
    Ok(Reply::new(changed).with("cmd", command).with_all(ran.output()))
}

/// In Ansible's form, which playbooks search.
fn failure_message(ran: &Ran) -> String {
    let parts = [("stdout: ", &ran.stdout), ("\n:stderr: ", &ran.stderr)];
    let filled = parts.iter().filter(|(_, text)| !text.is_empty());
    filled.map(|(label, text)| format!("{label}{text}")).collect()
}

/// Names are split at commas, but `a>1,<2` and `a[b,c]` are each one name.
fn names(call: &Call<'_>) -> Result<Vec<String>> {
    let given = call.operands("name")?;
    let parts = given.iter().flat_map(|text| text.split(',')).map(str::trim);
    let mut names: Vec<String> = Vec::new();
    for part in parts.filter(|part| !part.is_empty()) {
        ensure!(!part.starts_with('-'), "name must not start with a dash");
        match names.last_mut().filter(|last| {
            part.starts_with(['<', '>', '=', '!', '~']) || last.contains('[') && !last.contains(']')
        }) {
            Some(last) => *last += &format!(",{part}"),
            None => names.push(part.into()),
        }
    }
    let Some(version) = call.filled("version").map(str::trim) else { return Ok(names) };
    ensure!(call.word("state") != "latest", "version is incompatible with state=latest");
    let [name] = names.as_slice() else {
        anyhow::bail!("version needs exactly one name; with several, put a version in each name");
    };
    ensure!(
        name.chars().all(|c| c.is_alphanumeric() || "._-[], ".contains(c)),
        "version needs a plain package name, with no version, path or URL in it"
    );
    let operator = if version.starts_with(|c: char| c.is_ascii_digit()) { "==" } else { "" };
    Ok(vec![format!("{name}{operator}{version}")])
}
