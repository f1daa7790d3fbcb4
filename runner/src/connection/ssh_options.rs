//! The options of Ansible's `ssh` connection plugin, as OpenSSH's options.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use muster_inventory::Config;

use super::sources::{Names, Sources};
use crate::ssh::{Options, RawOptions};

const CHECKING: Names<'_> = Names {
    vars: &["ansible_ssh_host_key_checking", "ansible_host_key_checking"],
    env: &["ANSIBLE_SSH_HOST_KEY_CHECKING", "ANSIBLE_HOST_KEY_CHECKING"],
    ini: &[("ssh_connection", "host_key_checking"), ("defaults", "host_key_checking")],
};
const PORT: Names<'_> = Names {
    vars: &["ansible_ssh_port", "ansible_port"],
    env: &["ANSIBLE_REMOTE_PORT"],
    ini: &[("defaults", "remote_port")],
};
const USER: Names<'_> = Names {
    vars: &["ansible_ssh_user", "ansible_user"],
    env: &["ANSIBLE_REMOTE_USER"],
    ini: &[("defaults", "remote_user")],
};
const KEY: Names<'_> = Names {
    vars: &["ansible_ssh_private_key_file", "ansible_private_key_file"],
    env: &["ANSIBLE_PRIVATE_KEY_FILE"],
    ini: &[("defaults", "private_key_file")],
};
pub const TIMEOUT: Names<'_> = Names {
    vars: &["ansible_ssh_timeout", "ansible_timeout"],
    env: &["ANSIBLE_SSH_TIMEOUT", "ANSIBLE_TIMEOUT"],
    ini: &[("ssh_connection", "timeout"), ("defaults", "timeout")],
};
const RETRIES: Names<'_> = Names {
    vars: &["ansible_ssh_retries"],
    env: &["ANSIBLE_SSH_RETRIES"],
    ini: &[("ssh_connection", "retries"), ("connection", "retries")],
};
const EXECUTABLE: Names<'_> = Names {
    vars: &["ansible_ssh_executable"],
    env: &["ANSIBLE_SSH_EXECUTABLE"],
    ini: &[("ssh_connection", "ssh_executable")],
};
const PKCS11_PROVIDER: Names<'_> = Names {
    vars: &["ansible_ssh_pkcs11_provider"],
    env: &["ANSIBLE_PKCS11_PROVIDER"],
    ini: &[("ssh_connection", "pkcs11_provider")],
};
const PASSWORD_PROMPT: Names<'_> = Names {
    vars: &["ansible_sshpass_prompt"],
    env: &["ANSIBLE_SSHPASS_PROMPT"],
    ini: &[("ssh_connection", "sshpass_prompt")],
};

/// How to log in to a host.
#[derive(Clone)]
pub struct Login {
    pub options: Options,
    /// The user, if Ansible would know it. It does not know one that comes from ssh_config.
    pub stated_user: Option<String>,
    /// Whether Ansible would keep one login for all tasks.
    pub is_kept: bool,
    /// How many more times to try a login that fails.
    pub retries: u64,
}

/// Options are set in the order of Ansible's command line, because ssh keeps the first value that
/// it is given.
pub fn login(sources: Sources<'_>, mut raw_options: RawOptions) -> Result<Login> {
    let flags = sources.flags;
    ensure!(
        sources.non_empty(PKCS11_PROVIDER, None)?.is_none(),
        "{}: pkcs11_provider is not supported; add the token to your agent with `ssh-add -s`",
        sources.vars.name()
    );
    if let Some(program) = sources.non_empty(EXECUTABLE, None)?.filter(|program| program != "ssh") {
        raw_options.use_program(program);
    }
    let has_own_args = read_args(sources, &mut raw_options, "ssh_args", None)?;
    if sources.flag(CHECKING, None)? == Some(false) {
        raw_options.set("StrictHostKeyChecking", "no");
    }
    let stated_user = set_port_and_user(sources, &mut raw_options, PORT, USER)?;
    if let Some(key) = private_key(sources, KEY)? {
        raw_options.set("IdentityFile", &key.to_string_lossy());
    }
    read_args(sources, &mut raw_options, "ssh_common_args", flags.ssh_common_args.as_deref())?;
    read_args(sources, &mut raw_options, "ssh_extra_args", flags.ssh_extra_args.as_deref())?;
    if let Some(seconds) = timeout(sources, TIMEOUT)? {
        raw_options.set("ConnectTimeout", &seconds.to_string());
    }

    let host_names = ["ansible_ssh_host", "ansible_host"];
    let password_names = ["ansible_ssh_password", "ansible_ssh_pass", "ansible_password"];
    let mut options = options(sources, raw_options, &host_names, &password_names)?;
    if options.password.is_some()
        && let Some(prompt) = sources.non_empty(PASSWORD_PROMPT, None)?
    {
        apply_sshpass_prompt(&prompt, &mut options)
            .with_context(|| sources.vars.name().to_owned())?;
    }
    Ok(Login {
        // Ansible's default ssh_args turn multiplexing on.
        is_kept: !has_own_args || options.keeps_master,
        options,
        stated_user,
        retries: sources.option(RETRIES, None, Config::number)?.unwrap_or(0),
    })
}

/// Sets the port and the user. Returns the user, if one is stated.
pub fn set_port_and_user(
    sources: Sources<'_>,
    raw_options: &mut RawOptions,
    port: Names<'_>,
    user: Names<'_>,
) -> Result<Option<String>> {
    if let Some(port) = sources.non_empty(port, sources.flags.port.as_deref())? {
        raw_options.set("Port", &port);
    }
    let stated_user = sources.non_empty(user, sources.flags.user.as_deref())?;
    if let Some(user) = &stated_user {
        raw_options.set("User", user);
    }
    Ok(stated_user)
}

/// Applies ssh_config to `raw_options`, and adds the secrets and the pinned keys.
pub fn options(
    sources: Sources<'_>,
    raw_options: RawOptions,
    host_names: &[&str],
    password_names: &[&str],
) -> Result<Options> {
    let host: Option<String> = sources.var(host_names)?;
    let name = sources.vars.name();
    let mut options = Options::of(host.as_deref().unwrap_or(name), raw_options)
        .with_context(|| format!("the SSH settings of {name}"))?;
    options.password = sources.secret(password_names)?.or_else(|| sources.flags.password.clone());
    options.passphrase = sources
        .secret(&["ansible_ssh_private_key_passphrase", "ansible_private_key_passphrase"])?;
    let pinned: String = sources.var(&["muster_host_key"])?.unwrap_or_default();
    options.pin(&pinned).with_context(|| format!("muster_host_key of {name}"))?;
    Ok(options)
}

pub fn private_key(sources: Sources<'_>, names: Names<'_>) -> Result<Option<PathBuf>> {
    let given = sources.flags.private_key.clone();
    let key = sources
        .option(names, given, |config, section, key, env| Ok(config.path(section, key, env)));
    Ok(key?.filter(|path| !path.as_os_str().is_empty()))
}

pub fn timeout(sources: Sources<'_>, names: Names<'_>) -> Result<Option<u64>> {
    let seconds = sources.option(names, sources.flags.timeout, Config::number)?;
    Ok(seconds.map(|seconds| seconds.min(u16::MAX.into())))
}

/// Reads the ssh arguments in the option `key`. Returns whether that option is set.
fn read_args(
    sources: Sources<'_>,
    raw_options: &mut RawOptions,
    key: &str,
    flag: Option<&str>,
) -> Result<bool> {
    let variable = format!("ansible_{key}");
    let env = variable.to_uppercase();
    let names = Names { vars: &[&variable], env: &[&env], ini: &[("ssh_connection", key)] };
    let Some(args) = sources.text(names, flag)? else { return Ok(false) };
    raw_options.read_args(&args).with_context(|| match sources.vars.origin(&variable) {
        Some(origin) => format!("{variable} at {origin}"),
        None => key.to_owned(),
    })?;
    Ok(true)
}

/// sshpass types the password at a prompt that holds the text `prompt`, and at no other.
fn apply_sshpass_prompt(prompt: &str, options: &mut Options) -> Result<()> {
    if prompt.contains("assword") {
        return Ok(());
    }
    if !prompt.contains("assphrase") || options.uses_openssh {
        bail!(
            "sshpass_prompt '{prompt}' is not supported; it must name a password, \
             or a key's passphrase with muster's own SSH client"
        );
    }
    options.passphrase = options.password.take();
    Ok(())
}
