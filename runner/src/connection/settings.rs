//! How a host is reached, from its variables, then the command line, then `ansible.cfg`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use muster_inventory::{Config, HostVars};
use secrecy::{ExposeSecret, SecretString};

use super::escalation::{Escalation, Method, Terminal};
use super::sources::{Names, Sources, short_name};
use super::ssh_options::{self, Login};
use super::{become_options, paramiko_options};
use crate::ssh::{Options, RawOptions, Route};

const TRANSPORT: Names<'_> = Names {
    vars: &["ansible_connection"],
    env: &["ANSIBLE_TRANSPORT"],
    ini: &[("defaults", "transport")],
};
const BASTION: &str = "bastion";

/// The connection options from the command line, or from a task's keywords, which take precedence.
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
    /// Also skips become if the become user is the login user only through ssh_config or the local
    /// user's name.
    pub skips_redundant_become: bool,
}

impl ConnectionFlags {
    pub fn secrets(&self) -> impl Iterator<Item = &str> {
        self.password.iter().chain(&self.become_password).map(ExposeSecret::expose_secret)
    }
}

#[derive(Clone)]
pub struct ConnectionSettings {
    /// The host's name in the inventory, for the debug log.
    pub(super) name: String,
    /// `None` for the controller itself.
    pub(super) ssh: Option<Options>,
    pub(super) escalation: Option<Escalation>,
    pub(super) timeout: Duration,
    /// Whether a new shell may use an earlier login, and so keep the groups that the user had then.
    pub(super) keeps_login: bool,
    pub(super) retries: u64,
}

enum Transport {
    Ssh,
    OpenSsh,
    Paramiko,
    Local,
}

impl Transport {
    fn named(name: &str) -> Result<Self> {
        Ok(match short_name(name) {
            "ssh" | "smart" => Self::Ssh,
            "paramiko" | "paramiko_ssh" => Self::Paramiko,
            "openssh" => Self::OpenSsh,
            "local" => Self::Local,
            other => {
                bail!("ansible_connection {other} is not supported; use ssh, openssh or local")
            }
        })
    }
}

impl ConnectionSettings {
    pub fn has_become(&self) -> bool {
        self.escalation.is_some()
    }

    /// `None` for the controller itself.
    pub fn address(&self) -> Option<&str> {
        self.ssh.as_ref().map(|ssh| ssh.host.as_str())
    }

    pub fn check_connection(name: &str) -> Result<()> {
        Transport::named(name).map(drop)
    }

    pub fn check_become_method(name: &str) -> Result<()> {
        Method::named(name).map(drop)
    }

    /// # Errors
    /// If a setting is malformed or asks for something that is not supported.
    pub fn resolve(vars: &HostVars, flags: &ConnectionFlags, config: &Config) -> Result<Self> {
        let sources = Sources { vars, flags, config };
        let host = || vars.name().to_owned();
        check_platform(sources).with_context(host)?;
        let mut login = login(sources)?;
        if let Some(login) = &mut login
            && let Some(bastion) = bastion(sources)?
        {
            login.options.go_through(bastion.options);
        }
        let login_user = match &login {
            None => local_user(),
            Some(login) if flags.skips_redundant_become => Some(login.options.user.clone()),
            // An option in ssh_args overrides the stated user, who is then not the one who logs in.
            Some(login) => login.stated_user.clone().filter(|user| *user == login.options.user),
        };
        let seconds = ssh_options::timeout(sources, ssh_options::TIMEOUT)?.unwrap_or(10);
        Ok(Self {
            name: host(),
            escalation: become_options::escalation(sources, login_user.as_deref())
                .with_context(host)?,
            timeout: Duration::from_secs(seconds),
            keeps_login: login.as_ref().is_none_or(|login| login.is_kept),
            retries: login.as_ref().map_or(0, |login| login.retries),
            ssh: login.map(|login| login.options),
        })
    }

    #[must_use]
    pub fn without_become(&self) -> Self {
        Self { escalation: None, ..self.clone() }
    }

    pub fn become_user(&self) -> Option<&str> {
        self.escalation.as_ref().map(|escalation| escalation.user.as_str())
    }

    pub fn login_user(&self) -> Option<String> {
        self.ssh.as_ref().map_or_else(local_user, |ssh| Some(ssh.user.clone()))
    }

    pub fn port(&self) -> Option<u16> {
        self.ssh.as_ref().map(|ssh| ssh.port)
    }

    /// A key that is equal for all connections to one machine.
    pub fn machine_key(&self) -> String {
        self.ssh.as_ref().map(Options::route_key).unwrap_or_default()
    }

    /// How many file descriptors a connection holds: a socket, or the three pipes and the handle of
    /// a child process.
    pub(super) fn open_files(&self) -> usize {
        let is_socket =
            |ssh: &Options| !ssh.uses_openssh && !matches!(ssh.route, Route::Command { .. });
        if self.ssh.as_ref().is_some_and(is_socket) { 1 } else { 4 }
    }

    pub(super) fn has_same_login(&self, other: &Self) -> bool {
        self.ssh.as_ref().map(Options::identity) == other.ssh.as_ref().map(Options::identity)
    }

    pub(super) fn has_same_user(&self, other: &Self) -> bool {
        let identity = |settings: &Self| {
            settings.escalation.as_ref().map(|escalation| {
                let command_line = escalation.command_line("", Terminal::None);
                (command_line, escalation.password().map(str::to_owned))
            })
        };
        identity(self) == identity(other)
    }

    /// The options that give OpenSSH's client the same login, and the host's name for it.
    pub fn for_openssh(&self) -> Option<(Vec<String>, &str)> {
        self.ssh.as_ref().map(|ssh| (ssh.arguments(), ssh.name.as_str()))
    }

    /// Whether `muster_host_key` names the host's keys.
    pub fn has_pinned_keys(&self) -> bool {
        self.ssh.as_ref().is_some_and(|ssh| !ssh.pinned_keys.is_empty())
    }

    /// The prefix that runs a command as the become user, with no password.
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

/// `None` for the controller itself.
fn login(sources: Sources<'_>) -> Result<Option<Login>> {
    let name = sources.non_empty(TRANSPORT, sources.flags.connection.as_deref())?;
    let mut raw_options = RawOptions::default();
    let transport = Transport::named(name.as_deref().unwrap_or("ssh"));
    match transport.with_context(|| sources.vars.name().to_owned())? {
        Transport::Ssh => {}
        Transport::OpenSsh => raw_options.use_openssh(),
        Transport::Paramiko => return paramiko_options::login(sources).map(Some),
        Transport::Local => return Ok(None),
    }
    ssh_options::login(sources, raw_options).map(Some)
}

/// The login to the host named `bastion`. As in kubespray, that name has a meaning only in an
/// inventory of Kubernetes nodes.
fn bastion(sources: Sources<'_>) -> Result<Option<Login>> {
    let variables = sources.vars.variables();
    let inventory = variables.inventory();
    let has_nodes = |group: &&str| !inventory.group_hosts(group).is_empty();
    if !inventory.has_host(BASTION)
        || sources.vars.name() == BASTION
        || !["kube_node", "kube-node"].iter().any(has_nodes)
    {
        return Ok(None);
    }
    // The password of -k is for the hosts, and is not sent to a machine on the way.
    let flags = ConnectionFlags { password: None, ..sources.flags.clone() };
    login(Sources { vars: &variables.host(BASTION)?, flags: &flags, config: sources.config })
}

/// Refuses a host whose variables say that it has no POSIX shell.
fn check_platform(sources: Sources<'_>) -> Result<()> {
    let non_empty =
        |name: &str| anyhow::Ok(sources.var::<String>(&[name])?.filter(|value| !value.is_empty()));
    if let Some(shell) = non_empty("ansible_shell_type")? {
        ensure!(
            matches!(shell.trim_start_matches("ansible.posix."), "csh" | "fish")
                || short_name(&shell) == "sh",
            "ansible_shell_type {shell} is not supported; a host needs a POSIX shell"
        );
    }
    if let Some(system) = non_empty("ansible_network_os")? {
        bail!("ansible_network_os {system} is not supported; a host needs a POSIX shell");
    }
    Ok(())
}

pub(crate) fn local_user() -> Option<String> {
    let user = nix::unistd::User::from_uid(nix::unistd::Uid::effective()).ok().flatten();
    // A static binary finds only the users of /etc/passwd, and not those of LDAP or SSSD.
    user.map(|user| user.name).or_else(|| std::env::var("LOGNAME").ok())
}
