//! `pip`. It is the only native module that needs Python on the host.

use anyhow::{Context, Result, ensure};
use muster_inventory::{Value, map};
use muster_tasks::Fields;

use crate::arguments::{
    HostPath, TextField, arguments, at_least_one_of, at_most_one_of, choices, ensure_exclusive,
    ensure_no_dash, texts_of,
};
use crate::bridge::Interpreter;
use crate::catalogue::{Spec, module};
use crate::files::join;
use crate::program::{CommandLine, CommandResult, command_line, split_words};
use crate::{Call, Reply};

pub const PIP: Spec = module!("pip", PipArgs, pip);

arguments! {
    struct PipArgs {
        name: Option<Vec<Value>>,
        version: Option<String>,
        requirements: Option<String>,
        state: State = State::Present,
        virtualenv: Option<HostPath>,
        virtualenv_site_packages: bool,
        virtualenv_command: HostPath = "virtualenv",
        virtualenv_python: Option<String>,
        extra_args: Option<String>,
        editable: bool,
        chdir: Option<HostPath>,
        executable: Option<HostPath>,
        umask: Option<String>,
        break_system_packages: bool,
    }
}

choices! {
    enum State {
        Absent = "absent",
        ForceReinstall = "forcereinstall",
        Latest = "latest",
        Present = "present",
    }
}

impl State {
    fn is_present(self) -> bool {
        self != Self::Absent
    }
}

/// pip runs in /tmp by default, so Python must not import from the working directory, as it would
/// with `-m pip`.
const SAFE_PATH: &str = "import sys; sys.path[:] = filter(None, sys.path)\n";

async fn pip(call: &Call<'_>, args: &PipArgs) -> Result<Reply> {
    at_least_one_of!(args.name, args.requirements)?;
    at_most_one_of!(args.name, args.requirements)?;
    at_most_one_of!(args.executable, args.virtualenv)?;
    if call.release().pip_edits_every_name() {
        let are_given = [args.editable, args.requirements.is_some()];
        ensure_exclusive(&["editable", "requirements"], &are_given)?;
    }
    let names = names(args)?;
    let umask = umask(args)?;
    let virtualenv = args
        .virtualenv
        .non_empty()
        .map(|path| args.chdir.non_empty().map_or(path.into(), |folder| join(folder, path)));
    let mut reply = Reply::new(false).with_all(map! {
        "name" => args.name.clone(),
        "version" => args.version.as_deref(),
        "state" => args.state,
        "requirements" => args.requirements.as_deref(),
        "virtualenv" => virtualenv.clone(),
    });
    let mut host = probe_environment(call, virtualenv.as_deref()).await?;
    if let Some(path) = virtualenv.as_deref().filter(|_| !host.has("exists")) {
        reply.changed_if(true);
        if call.is_check() {
            return Ok(reply);
        }
        let create = virtualenv_command(call, args, path)
            .await?
            .in_folder(args.chdir.non_empty())
            .umask(umask.clone());
        call.change(&create).await?;
        host = probe_environment(call, Some(path)).await?;
    }
    let program = find_pip(call, args, virtualenv.as_deref(), &host).await?.umask(umask);
    if names.is_empty() && args.requirements.non_empty().is_none() {
        call.warn_in_result("No valid name or requirements file found.");
    } else if call.is_check() {
        reply.changed_if(would_change(call, args, &program, &names, virtualenv.as_deref()).await?);
    } else {
        let done = converge(call, args, &program, &names).await?;
        let was_created = reply.is("changed");
        reply = reply.with_all(done.values);
        reply.changed_if(was_created);
    }
    Ok(reply)
}

async fn probe_environment(call: &Call<'_>, virtualenv: Option<&str>) -> Result<Fields> {
    let script = call.script(include_str!("pip.sh"));
    call.probe(script.var("VIRTUALENV", virtualenv.unwrap_or_default())).await
}

fn umask(args: &PipArgs) -> Result<Option<String>> {
    let Some(text) = args.umask.non_empty() else { return Ok(None) };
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
        const PRINT_PATH_AND_PIP: &str =
            "print(sys.executable)\ntry:\n import pip; print('pip')\nexcept ImportError:\n pass";
        let script = call
            .script(r#"field python; "$@" -c "$CODE""#)
            .var("CODE", [SAFE_PATH, PRINT_PATH_AND_PIP].concat());
        let script = Interpreter::for_module(b"#!python", call)?.into_script(script, "pip");
        let output = call.probe(script).await?.text("python");
        let mut lines = output.lines();
        let path = lines.next().context("the host's Python did not give its path")?.into();
        Ok(Self { path, has_pip: lines.next().is_some() })
    }
}

/// The command that makes a virtual environment.
async fn virtualenv_command(call: &Call<'_>, args: &PipArgs, path: &str) -> Result<CommandLine> {
    let command = split_words(&args.virtualenv_command)?;
    let first = command.first().context("virtualenv_command is empty")?;
    let is_venv = first == "pyvenv"
        || command.iter().any(|word| word == "-mvenv")
        || command.windows(2).any(|pair| pair == ["-m", "venv"]);
    let python = match args.virtualenv_python.non_empty() {
        Some(python) => Some(python.to_owned()),
        None if is_venv => None,
        None => Some(Python::find(call).await?.path),
    };
    ensure!(
        !is_venv || python.is_none(),
        "virtualenv_python should not be used when using the venv module or pyvenv as \
         virtualenv_command"
    );
    Ok(command_line![]
        .args(command)
        .flag("--system-site-packages", args.virtualenv_site_packages)
        .args(python.map(|python| format!("-p{python}")))
        .arg(path))
}

/// pip's command, with its environment and working directory.
async fn find_pip(
    call: &Call<'_>,
    args: &PipArgs,
    virtualenv: Option<&str>,
    host: &Fields,
) -> Result<CommandLine> {
    const RUN_PIP: &str =
        "import runpy; runpy.run_module('pip', run_name='__main__', alter_sys=True)";
    let mut program = if let Some(path) = virtualenv {
        let bin = join(path, "bin");
        // A package's build may need a program of another package in the environment.
        command_line![join(&bin, if host.has("pip3") { "pip3" } else { "pip" })]
            .env("PATH", format!("{bin}:{}", host.text("path")))
    } else if let Some(executable) = args.executable.non_empty() {
        command_line![executable]
    } else {
        match Python::find(call).await? {
            Python { path, has_pip: true } => {
                command_line![path, "-c", [SAFE_PATH, RUN_PIP].concat()]
            }
            Python { has_pip: false, .. } => {
                let found = call.first_installed(&["pip3"]).await?;
                let pip3 = found
                    .context("Unable to find any of pip3 to use.  pip needs to be installed.")?;
                command_line![pip3]
            }
        }
    };
    if args.break_system_packages {
        program = program.env("PIP_BREAK_SYSTEM_PACKAGES", 1);
    }
    // A relative `virtualenv` was found from the login's folder, so pip must start there too.
    let is_relative = virtualenv.is_some_and(|path| !path.starts_with('/'));
    let default_folder = host.filled("temporary").filter(|_| !is_relative);
    Ok(program.in_folder(args.chdir.non_empty().or(default_folder.as_deref())))
}

async fn installed(call: &Call<'_>, pip: &CommandLine) -> Result<String> {
    call.read(&pip.clone().args(["list", "--format=freeze"])).await
}

async fn would_change(
    call: &Call<'_>,
    args: &PipArgs,
    pip: &CommandLine,
    names: &[String],
    virtualenv: Option<&str>,
) -> Result<bool> {
    let is_predictable = matches!(args.state, State::Present | State::Absent)
        && !names.is_empty()
        && args.extra_args.non_empty().is_none()
        && !args.editable;
    if !is_predictable {
        return Ok(true);
    }
    let python = match virtualenv {
        Some(path) => join(path, "bin/python"),
        None => Python::find(call).await?.path,
    };
    let input = serde_json::json!({ "names": names, "listed": installed(call, pip).await? });
    let check = command_line![python, "-c", [SAFE_PATH, include_str!("pip_check.py")].concat()];
    let answer = call.read(&check.input(input.to_string())).await?;
    let are_met: Vec<bool> = serde_json::from_str(&answer)?;
    Ok(are_met.contains(&!args.state.is_present()))
}

async fn converge(
    call: &Call<'_>,
    args: &PipArgs,
    pip: &CommandLine,
    names: &[String],
) -> Result<Reply> {
    let action: &[&str] = match args.state {
        State::Absent => &["uninstall", "-y"],
        State::Latest => &["install", "-U"],
        State::ForceReinstall => &["install", "-U", "--force-reinstall"],
        State::Present => &["install"],
    };
    let extra = split_words(args.extra_args.or_empty())?;
    let mut program = pip.clone().args(action).args(&extra);
    if call.release().pip_edits_every_name() {
        program = names.iter().fold(program, |line, name| line.flag("-e", args.editable).arg(name));
    } else {
        let is_first_editable = args.editable && !extra.iter().any(|word| word == "-e");
        program = program.flag("-e", is_first_editable).args(names);
    }
    let program = program.option("-r", args.requirements.non_empty());
    // pip installs from version control on every run, and a requirements file may name such a
    // source.
    let is_checkout =
        |name: &String| ["git+", "hg+", "svn+", "bzr+"].iter().any(|start| name.starts_with(start));
    let compares_lists =
        args.state.is_present() && (names.is_empty() || names.iter().any(is_checkout));
    let before = if compares_lists { Some(installed(call, pip).await?) } else { None };
    let result = call.try_change(&program).await?;
    let command = Value::from_iter(&program.words);
    let was_absent = !args.state.is_present()
        && result.rc == 1
        && result.combined_output().contains("not installed");
    if !result.is_ok() && !was_absent {
        return Err(result.failure(failure_message(&result)).with("cmd", command).into_error());
    }
    let changed = match before {
        Some(before) => before != installed(call, pip).await?,
        None if args.state.is_present() => result.stdout.contains("Successfully installed"),
        None => result.stdout.contains("Successfully uninstalled"),
    };
    Ok(Reply::new(changed).with("cmd", command).with_all(result.output()))
}

/// The failure message, in Ansible's form because playbooks search it.
fn failure_message(result: &CommandResult) -> String {
    let parts = [("stdout: ", &result.stdout), ("\n:stderr: ", &result.stderr)];
    let non_empty = parts.iter().filter(|(_, text)| !text.is_empty());
    non_empty.map(|(label, text)| format!("{label}{text}")).collect()
}

/// The requirements to pass to pip. Names are split at commas, but `a>1,<2` and `a[b,c]` are each
/// one name.
fn names(args: &PipArgs) -> Result<Vec<String>> {
    let given = texts_of(args.name.as_deref().unwrap_or_default());
    ensure_no_dash("name", &given)?;
    let parts = given.iter().flat_map(|text| text.split(',')).map(str::trim);
    let mut names: Vec<String> = Vec::new();
    for part in parts.filter(|part| !part.is_empty()) {
        ensure!(!part.starts_with('-'), "name must not start with a dash");
        let is_constraint = part.starts_with(['<', '>', '=', '!', '~']);
        match names
            .last_mut()
            .filter(|last| is_constraint || last.contains('[') && !last.contains(']'))
        {
            Some(last) => *last += &format!(",{part}"),
            None => names.push(part.into()),
        }
    }
    let Some(version) = args.version.non_empty().map(str::trim) else { return Ok(names) };
    ensure!(args.state != State::Latest, "version is incompatible with state=latest");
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
