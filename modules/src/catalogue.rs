//! Every module, by name.

use std::pin::Pin;

use anyhow::Result;

use crate::arguments::Arguments;
use crate::parameters::Parameter;
use crate::{Call, Reply, commands, controller, facts, files, network, packages, system};

type RunFn =
    for<'a> fn(&'a Call<'a>, &'a Arguments) -> Pin<Box<dyn Future<Output = Result<Reply>> + 'a>>;

pub(crate) const CATEGORIES: &[(&str, &[&Spec])] = &[
    ("Commands", commands::MODULES),
    ("Files", files::MODULES),
    ("Network", network::MODULES),
    ("Packages", packages::MODULES),
    ("System", system::MODULES),
    ("Facts", facts::MODULES),
    ("On the controller", controller::MODULES),
];

/// Modules that a playbook may name without a collection, and that muster lacks.
const UNSUPPORTED_MODULES: &str = "alternatives apache2_module apk archive at capabilities \
    composer debconf deploy_helper dnf_versionlock docker_container docker_image docker_network \
    docker_volume expect filesystem firewalld gem git_config haproxy helm homebrew htpasswd \
    ipify_facts k8s k8s_info locale_gen lvg lvol mail make mount_facts mysql_db mysql_user nmcli \
    npm openssl_csr openssl_privatekey pacman parted patch pkgng portage postgresql_db \
    postgresql_user redhat_subscription rhsm_repository rpm_key seboolean sefcontext snap \
    subversion supervisorctl sysvinit xml zypper zypper_repository";

pub struct Spec {
    name: &'static str,
    aliases: &'static [&'static str],
    pub(crate) collection: &'static str,
    pub(crate) parameters: &'static [Parameter],
    /// The parameters that Ansible's module has and muster refuses.
    pub(crate) unsupported: &'static [&'static str],
    /// The features of the module that have never been run against a real system.
    pub(crate) untested: &'static str,
    pub(crate) skipped_in_check_mode: bool,
    pub needs_host: bool,
    /// Whether the module's one-line form is a command, and not `key=value` words.
    pub takes_command: bool,
    pub(crate) run: RunFn,
}

/// Makes the [`Spec`] of a module from its name, its struct of arguments, and an
/// `async fn(&Call<'_>, &Args) -> Result<Reply>`. A module with no parameters omits the struct.
macro_rules! module {
    ($name:literal, $args:ty, $run:path) => {
        $crate::Spec::new(
            $name,
            <$args as $crate::arguments::Field>::KIND.members(),
            |call, arguments| {
                let args = <$args as $crate::arguments::Field>::read(arguments, "");
                Box::pin(async move { $run(call, &args).await })
            },
        )
    };
    ($name:literal, $run:path) => {
        $crate::Spec::new($name, &[], |call, _| Box::pin($run(call)))
    };
}
pub(crate) use module;

impl Spec {
    pub(crate) const fn new(
        name: &'static str,
        parameters: &'static [Parameter],
        run: RunFn,
    ) -> Self {
        Self {
            name,
            aliases: &[],
            collection: "ansible.builtin",
            parameters,
            unsupported: &[],
            untested: "",
            skipped_in_check_mode: false,
            needs_host: true,
            takes_command: false,
            run,
        }
    }

    pub(crate) const fn with_aliases(self, aliases: &'static [&'static str]) -> Self {
        Self { aliases, ..self }
    }

    pub(crate) const fn in_collection(self, collection: &'static str) -> Self {
        Self { collection, ..self }
    }

    pub(crate) const fn with_unsupported(self, unsupported: &'static [&'static str]) -> Self {
        Self { unsupported, ..self }
    }

    pub(crate) const fn untested(self, untested: &'static str) -> Self {
        Self { untested, ..self }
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
        self.name
    }

    /// The module's name, and then its aliases.
    pub(crate) fn names(&self) -> impl Iterator<Item = &'static str> + use<> {
        std::iter::once(self.name).chain(self.aliases.iter().copied())
    }
}

fn all_specs() -> impl Iterator<Item = &'static Spec> {
    CATEGORIES.iter().flat_map(|(_, modules)| modules.iter().copied())
}

pub fn names() -> impl Iterator<Item = &'static str> {
    all_specs().flat_map(Spec::names)
}

/// Finds a native module by its short or fully qualified name.
pub fn find(name: &str) -> Option<&'static Spec> {
    let (collection, name) = name.rsplit_once('.').unwrap_or(("ansible.builtin", name));
    let is_core = ["ansible.builtin", "ansible.legacy"].contains(&collection);
    all_specs().find(|spec| {
        spec.names().any(|alias| alias == name) && (is_core || spec.collection == collection)
    })
}

/// Whether Ansible or a collection is likely to have this module, which [`find`] does not know.
pub(crate) fn may_exist_in_ansible(name: &str) -> bool {
    let short = name.trim_start_matches("ansible.builtin.").trim_start_matches("ansible.legacy.");
    short.split('.').count() >= 3
        || short.starts_with("win_")
        || UNSUPPORTED_MODULES.split_whitespace().any(|known| known == short)
}
