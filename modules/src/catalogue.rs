//! Every module, by name.

use std::pin::Pin;

use anyhow::Result;

use crate::{Call, Reply, commands, controller, facts, files, network, packages, system};

type Run = for<'a> fn(&'a Call<'a>) -> Pin<Box<dyn Future<Output = Result<Reply>> + 'a>>;

pub(crate) const SUBJECTS: &[(&str, &[&Spec])] = &[
    ("Commands", commands::MODULES),
    ("Files", files::MODULES),
    ("Network", network::MODULES),
    ("Packages", packages::MODULES),
    ("System", system::MODULES),
    ("Facts", facts::MODULES),
    ("On the controller", controller::MODULES),
];

/// Modules that a playbook may name without a collection, and that muster lacks.
const LACKING: &str = "acl alternatives apache2_module apk archive at capabilities composer debconf dnf_versionlock \
    docker_container docker_image docker_network docker_volume expect filesystem firewalld gem git_config \
    haproxy helm homebrew htpasswd k8s k8s_info locale_gen lvg lvol mail make mount_facts mysql_db mysql_user \
    nmcli npm openssh_keypair openssl_csr openssl_privatekey pacman pam_limits parted patch pkgng portage \
    postgresql_db postgresql_user redhat_subscription rhsm_repository rpm_key seboolean sefcontext seport \
    snap subversion supervisorctl sysvinit ufw xml zypper zypper_repository";

pub struct Spec {
    /// Its name, then any others, with spaces between.
    pub(crate) names: &'static str,
    pub(crate) collection: &'static str,
    /// In the notation of [`crate::parameters`].
    pub(crate) parameters: &'static str,
    /// Ansible's parameters that are refused.
    pub(crate) lacks: &'static str,
    /// What of it has not run for real.
    pub(crate) untried: &'static str,
    pub(crate) skipped_in_check_mode: bool,
    pub needs_host: bool,
    /// Its one-line form is a command, not `key=value` words.
    pub takes_command: bool,
    pub(crate) run: Run,
}

pub(crate) const fn module(names: &'static str, parameters: &'static str, run: Run) -> Spec {
    let lacks = "";
    let untried = "";
    let collection = "ansible.builtin";
    Spec {
        names,
        collection,
        parameters,
        lacks,
        untried,
        skipped_in_check_mode: false,
        needs_host: true,
        takes_command: false,
        run,
    }
}

impl Spec {
    pub(crate) const fn of(self, collection: &'static str) -> Self {
        Self { collection, ..self }
    }

    pub(crate) const fn lacking(self, lacks: &'static str) -> Self {
        Self { lacks, ..self }
    }

    pub(crate) const fn untried(self, untried: &'static str) -> Self {
        Self { untried, ..self }
    }

    pub(crate) const fn without_check_mode(self) -> Self {
        Self { skipped_in_check_mode: true, ..self }
    }

    pub(crate) const fn on_controller(self) -> Self {
        Self { needs_host: false, ..self }
    }

    pub(crate) const fn with_command(self) -> Self {
        Self { takes_command: true, ..self }
    }

    pub fn name(&self) -> &'static str {
        self.names.split(' ').next().unwrap_or_default()
    }
}

fn all() -> impl Iterator<Item = &'static Spec> {
    SUBJECTS.iter().flat_map(|(_, modules)| modules.iter().copied())
}

pub fn names() -> impl Iterator<Item = &'static str> {
    all().flat_map(|spec| spec.names.split(' '))
}

/// By a short or a fully qualified name.
pub fn find(name: &str) -> Option<&'static Spec> {
    let (collection, name) = name.rsplit_once('.').unwrap_or(("ansible.builtin", name));
    let is_core = ["ansible.builtin", "ansible.legacy"].contains(&collection);
    all().find(|spec| {
        spec.names.split(' ').any(|own| own == name) && (is_core || spec.collection == collection)
    })
}

/// Whether Ansible or some collection may well have a module that [`find`] does not.
pub(crate) fn is_ansible_s(name: &str) -> bool {
    let short = name.trim_start_matches("ansible.builtin.").trim_start_matches("ansible.legacy.");
    short.split('.').count() >= 3
        || short.starts_with("win_")
        || LACKING.split_whitespace().any(|own| own == short)
}
