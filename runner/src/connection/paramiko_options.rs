//! The options of Ansible's `paramiko_ssh` connection plugin, as OpenSSH's options.

use anyhow::Result;

use super::sources::{Names, Sources};
use super::ssh_options::{Login, options, private_key, set_port_and_user, timeout};
use crate::ssh::RawOptions;

const SECTION: &str = "paramiko_connection";
const CHECKING: Names<'_> = Names {
    vars: &[
        "ansible_paramiko_host_key_checking",
        "ansible_ssh_host_key_checking",
        "ansible_host_key_checking",
    ],
    env: &[
        "ANSIBLE_PARAMIKO_HOST_KEY_CHECKING",
        "ANSIBLE_SSH_HOST_KEY_CHECKING",
        "ANSIBLE_HOST_KEY_CHECKING",
    ],
    ini: &[(SECTION, "host_key_checking"), ("defaults", "host_key_checking")],
};
const PORT: Names<'_> = Names {
    vars: &["ansible_paramiko_port", "ansible_ssh_port", "ansible_port"],
    env: &["ANSIBLE_REMOTE_PARAMIKO_PORT", "ANSIBLE_REMOTE_PORT"],
    ini: &[(SECTION, "remote_port"), ("defaults", "remote_port")],
};
const USER: Names<'_> = Names {
    vars: &["ansible_paramiko_user", "ansible_ssh_user", "ansible_user"],
    env: &["ANSIBLE_PARAMIKO_REMOTE_USER", "ANSIBLE_REMOTE_USER"],
    ini: &[(SECTION, "remote_user"), ("defaults", "remote_user")],
};
const KEY: Names<'_> = Names {
    vars: &[
        "ansible_paramiko_private_key_file",
        "ansible_ssh_private_key_file",
        "ansible_private_key_file",
    ],
    env: &["ANSIBLE_PARAMIKO_PRIVATE_KEY_FILE", "ANSIBLE_PRIVATE_KEY_FILE"],
    ini: &[(SECTION, "private_key_file"), ("defaults", "private_key_file")],
};
const TIMEOUT: Names<'_> = Names {
    vars: &["ansible_paramiko_timeout", "ansible_ssh_timeout", "ansible_timeout"],
    env: &["ANSIBLE_PARAMIKO_TIMEOUT", "ANSIBLE_SSH_TIMEOUT", "ANSIBLE_TIMEOUT"],
    ini: &[(SECTION, "timeout"), ("ssh_connection", "timeout"), ("defaults", "timeout")],
};
const PROXY_COMMAND: Names<'_> = Names {
    vars: &["ansible_paramiko_proxy_command"],
    env: &["ANSIBLE_PARAMIKO_PROXY_COMMAND"],
    ini: &[(SECTION, "proxy_command")],
};
const USES_RSA_SHA2: Names<'_> = Names {
    vars: &["ansible_paramiko_use_rsa_sha2_algorithms"],
    env: &["ANSIBLE_PARAMIKO_USE_RSA_SHA2_ALGORITHMS"],
    ini: &[(SECTION, "use_rsa_sha2_algorithms")],
};

pub fn login(sources: Sources<'_>) -> Result<Login> {
    let config = sources.config;
    let switch = |key: &str| {
        config.flag(SECTION, key, &[&format!("ANSIBLE_PARAMIKO_{}", key.to_uppercase())])
    };
    let mut raw_options = RawOptions::default();
    // paramiko reads neither ssh_config nor ssh's arguments.
    raw_options.read_args("-F none")?;
    if sources.flag(CHECKING, None)? == Some(false) {
        raw_options.set("StrictHostKeyChecking", "no");
    } else if switch("host_key_auto_add")? == Some(true) {
        raw_options.set("StrictHostKeyChecking", "accept-new");
    }
    if switch("record_host_keys")? == Some(false) {
        // New keys go into the first file.
        raw_options.add("UserKnownHostsFile", "/dev/null ~/.ssh/known_hosts");
    }
    let stated_user = set_port_and_user(sources, &mut raw_options, PORT, USER)?;
    if let Some(key) = private_key(sources, KEY)? {
        raw_options.set("IdentityFile", &key.to_string_lossy());
    } else if switch("look_for_keys")? == Some(false) {
        raw_options.set("IdentityFile", "none");
    }
    if let Some(command) = sources.non_empty(PROXY_COMMAND, None)? {
        raw_options.add("ProxyCommand", &command);
    }
    if sources.flag(USES_RSA_SHA2, None)? == Some(false) {
        raw_options.set("HostKeyAlgorithms", "+ssh-rsa");
        raw_options.set("PubkeyAcceptedAlgorithms", "+ssh-rsa");
    }
    // One limit covers the connection and sshd's banner here.
    let env = ["ANSIBLE_PARAMIKO_BANNER_TIMEOUT"];
    let parse = |text: &str| text.parse::<f64>().ok().map(|seconds| seconds.ceil() as u16);
    let banner_timeout = config.parsed(SECTION, "banner_timeout", &env, "a number", parse)?;
    if let Some(seconds) = timeout(sources, TIMEOUT)?.max(banner_timeout.map(u64::from)) {
        raw_options.set("ConnectTimeout", &seconds.to_string());
    }

    let host_names = ["ansible_paramiko_host", "ansible_ssh_host", "ansible_host"];
    let password_names = [
        "ansible_paramiko_password",
        "ansible_paramiko_pass",
        "ansible_ssh_password",
        "ansible_ssh_pass",
        "ansible_password",
    ];
    let options = options(sources, raw_options, &host_names, &password_names)?;
    Ok(Login { options, stated_user, is_kept: false, retries: 0 })
}
