//! How a host is reached, from its variables, then the command line, then `ansible.cfg`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use muster_inventory::{Config, HostVars};
use secrecy::{ExposeSecret, SecretString};
use serde::de::DeserializeOwned;

use super::escalation::{Escalation, Method};
use crate::ssh::{Asked, Options};

const BASTION: &str = "bastion";

/// What the command line says about connections, and a task's keywords, which beat it.
#[derive(Clone, Default)]
pub struct ConnectionFlags {
    pub connection: Option<String>,
    pub user: Option<String>,
    pub private_key: Option<PathBuf>,
    pub password: Option<SecretString>,
    pub timeout: Option<u64>,
    pub ssh_common_args: Option<String>,
    pub ssh_extra_args: Option<String>,
    pub port: Option<String>,
    pub escalate: Option<bool>,
    pub become_exe: Option<String>,
    pub become_flags: Option<String>,
    pub become_method: Option<String>,
    pub become_user: Option<String>,
    pub become_password: Option<SecretString>,
}

impl ConnectionFlags {
    pub fn secrets(&self) -> impl Iterator<Item = &str> {
        self.password.iter().chain(&self.become_password).map(ExposeSecret::expose_secret)
    }
}

#[derive(Clone)]
pub struct ConnectionSettings {
    /// `None` for the controller itself.
    pub(super) ssh: Option<Options>,
    pub(super) escalation: Option<Escalation>,
    pub(super) timeout: Duration,
}

struct Sources<'a> {
    vars: &'a HostVars,
    flags: &'a ConnectionFlags,
    config: &'a Config,
}

enum Transport {
    Ssh,
    OpenSsh,
    Local,
}

impl Transport {
    fn named(name: &str) -> Result<Self> {
        Ok(match short_name(name) {
            "ssh" | "smart" | "paramiko" | "paramiko_ssh" => Self::Ssh,
            "openssh" => Self::OpenSsh,
            "local" => Self::Local,
            other => {
                bail!("ansible_connection {other} is not supported; use ssh, openssh or local")
            }
        })
    }
}

impl ConnectionSettings {
    pub fn check_connection(name: &str) -> Result<()> {
        Transport::named(name).map(drop)
    }

    pub fn check_become_method(name: &str) -> Result<()> {
        Method::named(short_name(name)).map(drop)
    }

    /// # Errors
    /// If a setting is malformed or asks for something that is not supported.
    pub fn resolve(vars: &HostVars, flags: &ConnectionFlags, config: &Config) -> Result<Self> {
        let sources = Sources { vars, flags, config };
        let mut ssh = sources.login()?;
        // As in kubespray, in whose inventories alone that name has a meaning.
        let inventory = vars.variables().inventory();
        let is_kubespray_s = || {
            ["kube_node", "kube-node"].iter().any(|group| !inventory.group_hosts(group).is_empty())
        };
        if let Some(ssh) = ssh
            .as_mut()
            .filter(|_| inventory.has_host(BASTION) && vars.name() != BASTION && is_kubespray_s())
        {
            // -k is the hosts' password, and not for every machine on the way.
            let flags = &ConnectionFlags { password: None, ..flags.clone() };
            let bastion =
                Sources { vars: &vars.variables().host(BASTION)?, flags, config }.login()?;
            bastion.into_iter().for_each(|bastion| ssh.go_through(bastion));
        }
        let login = ssh.as_ref().map_or_else(local_user, |ssh| Some(ssh.user.clone()));
        // Like Ansible, do not become the user who logs in: root's hosts often have no sudo.
        let escalation =
            sources.escalation()?.filter(|escalation| Some(&escalation.user) != login.as_ref());
        Ok(Self { ssh, escalation, timeout: Duration::from_secs(sources.timeout()?.unwrap_or(10)) })
    }

    /// The same for all connections to one machine.
    pub fn place(&self) -> String {
        self.ssh.as_ref().map(Options::path).unwrap_or_default()
    }

    pub(super) fn has_login_of(&self, other: &Self) -> bool {
        self.ssh.as_ref().map(Options::identity) == other.ssh.as_ref().map(Options::identity)
    }

    pub(super) fn has_user_of(&self, other: &Self) -> bool {
        let identity = |settings: &Self| {
            settings
                .escalation
                .as_ref()
                .map(|own| (own.line("", false), own.password().map(str::to_owned)))
        };
        identity(self) == identity(other)
    }

    /// The options that give OpenSSH's client the same login, and the host's name for it.
    pub fn for_openssh(&self) -> Option<(Vec<String>, &str)> {
        self.ssh.as_ref().map(|ssh| (ssh.arguments(), ssh.name.as_str()))
    }

    /// What goes before a command that is to run as the become user, with no password.
    pub fn become_prefix(&self) -> Result<Option<String>> {
        self.escalation.as_ref().map(Escalation::prefix).transpose()
    }

    pub fn secrets(&self) -> impl Iterator<Item = &str> {
        let login = self.ssh.iter().flat_map(|ssh| ssh.password.iter().chain(&ssh.passphrase));
        login
            .map(ExposeSecret::expose_secret)
            .chain(self.escalation.as_ref().and_then(Escalation::password))
    }
}

impl Sources<'_> {
    /// The first of `names` that is set.
    fn var<T: DeserializeOwned>(&self, names: &[&str]) -> Result<Option<T>> {
        names.iter().find_map(|name| self.vars.get(name).transpose()).transpose()
    }

    fn secret(&self, names: &[&str]) -> Result<Option<SecretString>> {
        Ok(self.var::<String>(names)?.filter(|secret| !secret.is_empty()).map(SecretString::from))
    }

    fn timeout(&self) -> Result<Option<u64>> {
        let configured =
            self.config.number("ssh_connection", "timeout", &["ANSIBLE_SSH_TIMEOUT"])?;
        let general = self.config.number("defaults", "timeout", &["ANSIBLE_TIMEOUT"])?;
        let seconds = self
            .var(&["ansible_ssh_timeout", "ansible_timeout"])?
            .or(self.flags.timeout)
            .or(configured)
            .or(general);
        Ok(seconds.map(|seconds: u64| seconds.min(u16::MAX.into())))
    }

    /// `None` for the controller itself.
    fn login(&self) -> Result<Option<Options>> {
        let kind = (self.var(&["ansible_connection"])?.or_else(|| self.flags.connection.clone()))
            .or_else(|| self.config.text("defaults", "transport", &["ANSIBLE_TRANSPORT"]));
        let mut asked = Asked::default();
        let transport = kind.as_deref().map(Transport::named).transpose();
        match transport.map_err(|error| anyhow::anyhow!("{}: {error}", self.vars.name()))? {
            None | Some(Transport::Ssh) => {}
            Some(Transport::OpenSsh) => asked.use_openssh(),
            Some(Transport::Local) => return Ok(None),
        }
        self.ssh(asked).map(Some)
    }

    /// In the order of Ansible's command line, for ssh keeps the first value that it is given.
    fn ssh(&self, mut options: Asked) -> Result<Options> {
        let Self { vars, flags, config } = *self;
        self.ssh_args(&mut options, "ssh_args", None)?;

        let env = ["ANSIBLE_SSH_HOST_KEY_CHECKING", "ANSIBLE_HOST_KEY_CHECKING"];
        let checking = (self
            .var(&["ansible_ssh_host_key_checking", "ansible_host_key_checking"])?)
        .or(config.flag("ssh_connection", "host_key_checking", &env)?)
        .or(config.flag("defaults", "host_key_checking", &[])?);
        let port =
            (self.var(&["ansible_ssh_port", "ansible_port"])?.or_else(|| flags.port.clone()))
                .or_else(|| config.text("defaults", "remote_port", &["ANSIBLE_REMOTE_PORT"]));
        let user =
            (self.var(&["ansible_ssh_user", "ansible_user"])?.or_else(|| flags.user.clone()))
                .or_else(|| config.text("defaults", "remote_user", &["ANSIBLE_REMOTE_USER"]));
        let key = (self.var(&["ansible_ssh_private_key_file", "ansible_private_key_file"])?)
            .or_else(|| flags.private_key.clone())
            .or_else(|| config.path("defaults", "private_key_file", &["ANSIBLE_PRIVATE_KEY_FILE"]));
        let settings = [
            ("StrictHostKeyChecking", (checking == Some(false)).then(|| "no".to_owned())),
            ("Port", port),
            ("User", user),
            ("IdentityFile", key.map(|path| path.to_string_lossy().into_owned())),
        ];
        for (option, value) in settings {
            value.inspect(|value| options.set(option, value));
        }

        self.ssh_args(&mut options, "ssh_common_args", flags.ssh_common_args.as_deref())?;
        self.ssh_args(&mut options, "ssh_extra_args", flags.ssh_extra_args.as_deref())?;
        self.timeout()?.inspect(|seconds| options.set("ConnectTimeout", &seconds.to_string()));

        let host: Option<String> = self.var(&["ansible_ssh_host", "ansible_host"])?;
        let password =
            self.secret(&["ansible_ssh_password", "ansible_ssh_pass", "ansible_password"])?;
        let mut options = Options::of(host.as_deref().unwrap_or(vars.name()), options)
            .with_context(|| format!("the SSH settings of {}", vars.name()))?;
        options.password = password.or_else(|| flags.password.clone());
        options.passphrase =
            self.secret(&["ansible_ssh_private_key_passphrase", "ansible_private_key_passphrase"])?;
        let pinned: String = self.var(&["muster_host_key"])?.unwrap_or_default();
        options.pin(&pinned).with_context(|| format!("muster_host_key of {}", vars.name()))?;
        Ok(options)
    }

    fn ssh_args(&self, options: &mut Asked, key: &str, flag: Option<&str>) -> Result<()> {
        let variable = format!("ansible_{key}");
        let args = (self.var(&[&variable])?.or_else(|| flag.map(str::to_owned)))
            .or_else(|| self.config.text("ssh_connection", key, &[&variable.to_uppercase()]));
        options.read_args(&args.unwrap_or_default()).with_context(|| {
            match self.vars.origin(&variable) {
                Some(origin) => format!("{variable} at {origin}"),
                None => key.to_owned(),
            }
        })
    }

    fn escalation(&self) -> Result<Option<Escalation>> {
        let Self { vars, flags, config } = *self;
        let setting = |key: &str, flag: &Option<String>| -> Result<Option<String>> {
            let variable = format!("ansible_{key}");
            Ok((self.var(&[&variable])?.or_else(|| flag.clone()))
                .or_else(|| config.text("privilege_escalation", key, &[&variable.to_uppercase()])))
        };
        let wanted = (self.var(&["ansible_become"])?.or(flags.escalate)).or(config.flag(
            "privilege_escalation",
            "become",
            &["ANSIBLE_BECOME"],
        )?);
        if wanted != Some(true) {
            return Ok(None);
        }
        let name = setting("become_method", &flags.become_method)?.unwrap_or_else(|| "sudo".into());
        let name = short_name(&name).trim_start_matches("community.general.");
        let method = Method::named(name).with_context(|| vars.name().to_owned())?;
        // A method has variables of its own too, such as ansible_su_user.
        let setting = |key: &str, flag| {
            anyhow::Ok(
                self.var(&[&format!("ansible_{name}_{key}")])?
                    .or(setting(&format!("become_{key}"), flag)?),
            )
        };
        let words = setting("flags", &flags.become_flags)?
            .unwrap_or_else(|| if method == Method::Sudo { "-H" } else { "" }.into());
        let password = self.secret(&[
            "ansible_become_pass",
            "ansible_become_password",
            &format!("ansible_{name}_pass"),
        ])?;
        let password = password.or_else(|| flags.become_password.clone());
        // No prompt reads a second one.
        if password
            .as_ref()
            .is_some_and(|password| password.expose_secret().trim_end_matches('\n').contains('\n'))
        {
            bail!("{}: the become password has more than one line", vars.name());
        }
        let user = setting("user", &flags.become_user)?.unwrap_or_else(|| "root".to_owned());
        anyhow::ensure!(!user.starts_with('-'), "{}: become_user cannot be '{user}'", vars.name());
        Ok(Some(Escalation {
            method,
            program: setting("exe", &flags.become_exe)?.unwrap_or_else(|| name.to_owned()),
            flags: shlex::split(&words).context("become_flags has an unclosed quote")?,
            user,
            password: password
                .map(|password| password.expose_secret().trim_end_matches('\n').into()),
        }))
    }
}

fn short_name(plugin: &str) -> &str {
    plugin.trim_start_matches("ansible.builtin.").trim_start_matches("ansible.legacy.")
}

pub(crate) fn local_user() -> Option<String> {
    nix::unistd::User::from_uid(nix::unistd::Uid::effective()).ok()?.map(|user| user.name)
}
