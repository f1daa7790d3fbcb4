//! Ansible's flags for reaching hosts and becoming root on them.

use std::path::PathBuf;

use anyhow::Result;
use muster_inventory::Config;
use muster_runner::ConnectionFlags;

use crate::prompt;

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Connection")]
pub struct ConnectionArgs {
    /// Log in as this user, unless the inventory sets ansible_user
    #[arg(short, long, value_name = "USER")]
    user: Option<String>,
    /// Log in with this key
    #[arg(long, visible_alias = "key-file", value_name = "FILE")]
    private_key: Option<PathBuf>,
    /// Ask for the SSH password
    #[arg(short = 'k', long)]
    ask_pass: bool,
    /// Read the SSH password from this file
    #[arg(
        long,
        visible_alias = "conn-pass-file",
        value_name = "FILE",
        conflicts_with = "ask_pass"
    )]
    connection_password_file: Option<PathBuf>,
    /// ssh, openssh or local
    #[arg(short, long, value_name = "TYPE")]
    connection: Option<String>,
    /// Seconds to wait for a host to answer [default: 10]
    #[arg(short = 'T', long, value_name = "SECONDS")]
    timeout: Option<u64>,
    /// Options for ssh, such as '-o StrictHostKeyChecking=accept-new'
    #[arg(long, value_name = "ARGS", allow_hyphen_values = true)]
    ssh_common_args: Option<String>,
    /// More options for ssh
    #[arg(long, value_name = "ARGS", allow_hyphen_values = true)]
    ssh_extra_args: Option<String>,
    /// Ignored, as is --scp-extra-args: files are sent over the existing SSH connection
    #[arg(long, alias = "scp-extra-args", hide = true, allow_hyphen_values = true)]
    sftp_extra_args: Option<String>,
    /// Become root, which cluster commands do anyway
    #[arg(short = 'b', long = "become")]
    escalate: bool,
    /// sudo, su or doas
    #[arg(long, value_name = "METHOD")]
    become_method: Option<String>,
    /// Become this user [default: root]
    #[arg(long, value_name = "USER")]
    become_user: Option<String>,
    /// Ask for the become password
    #[arg(short = 'K', long)]
    ask_become_pass: bool,
    /// Read the become password from this file
    #[arg(
        long,
        visible_alias = "become-pass-file",
        value_name = "FILE",
        conflicts_with = "ask_become_pass"
    )]
    become_password_file: Option<PathBuf>,
}

impl ConnectionArgs {
    /// Asks for the passwords that the flags or `ansible.cfg` call for.
    pub fn resolve(self, config: &Config) -> Result<ConnectionFlags> {
        let read_password = |should_ask: bool, question: &str, file: Option<PathBuf>| match file {
            Some(file) if !should_ask => prompt::password_file(&file).map(Some),
            _ => should_ask.then(|| prompt::password(question)).transpose(),
        };
        let configured = |key, env| config.path("defaults", key, &[env]);
        let should_ask = self.ask_pass
            || config.flag("defaults", "ask_pass", &["ANSIBLE_ASK_PASS"])? == Some(true);
        let file = self
            .connection_password_file
            .or_else(|| configured("connection_password_file", "ANSIBLE_CONNECTION_PASSWORD_FILE"));
        let password = read_password(should_ask, "SSH password: ", file)?;

        let should_ask = self.ask_become_pass
            || config.flag(
                "privilege_escalation",
                "become_ask_pass",
                &["ANSIBLE_BECOME_ASK_PASS"],
            )? == Some(true);
        let file = self
            .become_password_file
            .or_else(|| configured("become_password_file", "ANSIBLE_BECOME_PASSWORD_FILE"));
        let question = if password.is_some() {
            "BECOME password[defaults to SSH password]: "
        } else {
            "BECOME password: "
        };
        let become_password = read_password(should_ask, question, file)?.and_then(|typed| {
            if secrecy::ExposeSecret::expose_secret(&typed).is_empty() {
                password.clone()
            } else {
                Some(typed)
            }
        });
        Ok(ConnectionFlags {
            connection: self.connection,
            user: self.user,
            private_key: self.private_key,
            password,
            timeout: self.timeout,
            ssh_common_args: self.ssh_common_args,
            ssh_extra_args: self.ssh_extra_args,
            escalate: self.escalate.then_some(true),
            become_method: self.become_method,
            become_user: self.become_user,
            become_password,
            ..ConnectionFlags::default()
        })
    }
}
