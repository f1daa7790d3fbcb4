//! The groups of facts that `gather_subset` chooses among.

use anyhow::{Result, ensure};
use muster_inventory::{Map, did_you_mean};

use super::raw::RawFacts;
use super::{
    distribution, hardware, identity, interfaces, managers, platform, release, storage,
    virtualization,
};

pub(super) struct Subset {
    /// The subset's own name, and then the names of facts that also select it.
    names: &'static str,
    is_minimal: bool,
    /// Other subsets that are gathered whenever this one is.
    requires: &'static [&'static str],
    pub gather: fn(&RawFacts) -> Map,
}

const fn minimal(names: &'static str, gather: fn(&RawFacts) -> Map) -> Subset {
    Subset { names, is_minimal: true, requires: &[], gather }
}

const fn optional(names: &'static str, gather: fn(&RawFacts) -> Map) -> Subset {
    Subset { names, is_minimal: false, requires: &[], gather }
}

pub(super) const SUBSETS: &[Subset] = &[
    minimal(
        "platform system kernel kernel_version machine architecture machine_id python_version",
        platform::platform,
    ),
    minimal(
        "distribution distribution_version distribution_release distribution_major_version \
         os_family",
        distribution::distribution,
    ),
    minimal("lsb", release::lsb),
    minimal("pkg_mgr", managers::package_manager).requiring(&["distribution"]),
    minimal("service_mgr", managers::service_manager).requiring(&["platform", "distribution"]),
    minimal("selinux", platform::selinux),
    minimal("apparmor", platform::apparmor),
    minimal("fips", platform::fips),
    minimal("cmdline", platform::command_line),
    minimal("date_time", platform::date_time),
    minimal("python", platform::python),
    minimal("caps system_capabilities system_capabilities_enforced", identity::capabilities),
    minimal("dns", identity::dns),
    minimal("env", identity::environment),
    // The facts of `local`, `facter` and `ohai` are in `custom`, because they come with warnings.
    minimal("local", |_| Map::new()),
    optional("facter", |_| Map::new()),
    optional("ohai", |_| Map::new()),
    minimal(
        "user user_id user_uid user_gid user_gecos user_dir user_shell real_user_id \
         effective_user_id effective_group_ids",
        identity::user,
    ),
    minimal(
        "ssh_pub_keys ssh_host_pub_keys ssh_host_key_dsa_public ssh_host_key_rsa_public \
         ssh_host_key_ecdsa_public ssh_host_key_ed25519_public",
        identity::host_keys,
    ),
    optional(
        "hardware processor processor_cores processor_count mounts devices",
        hardware::hardware,
    )
    .requiring(&["platform"]),
    optional(
        "network interfaces default_ipv4 default_ipv6 all_ipv4_addresses all_ipv6_addresses",
        interfaces::network,
    )
    .requiring(&["platform", "distribution"]),
    optional(
        "virtual virtualization_type virtualization_role virtualization_tech_guest \
         virtualization_tech_host",
        virtualization::virtualization,
    ),
    optional("loadavg", hardware::load),
    optional("chroot is_chroot", platform::chroot),
    optional("systemd", managers::systemd),
    optional("iscsi", storage::iscsi),
    optional("nvme", storage::nvme),
    optional("fibre_channel_wwn", storage::fibre_channel),
];

impl Subset {
    const fn requiring(self, requires: &'static [&'static str]) -> Self {
        Self { requires, ..self }
    }

    pub fn name(&self) -> &'static str {
        self.names.split(' ').next().unwrap_or_default()
    }

    /// Whether the `gather_subset` list selects this subset. Each of the subset's names is included
    /// or excluded separately, and one included name is enough. So `all,!mounts` still gathers
    /// `hardware`, while `all,!hardware` does not.
    fn is_chosen_by(&self, requested: &[&str]) -> bool {
        let has = |name: &str| requested.contains(&name);
        let excludes = |name: &str| {
            requested.iter().any(|candidate| candidate.strip_prefix('!') == Some(name))
        };
        self.names.split(' ').any(|name| {
            let is_minimal = self.is_minimal && name == self.name();
            let is_excluded = excludes(name)
                || excludes(self.name())
                || excludes(if is_minimal { "min" } else { "all" });
            has(name) || (is_minimal || has("all")) && !is_excluded
        })
    }
}

pub(super) fn chosen(requested: &[String]) -> Result<Vec<&'static Subset>> {
    let known = || SUBSETS.iter().flat_map(|subset| subset.names.split(' ')).chain(["all", "min"]);
    let requested: Vec<_> =
        requested.iter().flat_map(|names| names.split(',')).map(str::trim).collect();
    for name in requested.iter().filter(|name| !name.starts_with('!')) {
        ensure!(
            known().any(|candidate| candidate == *name),
            "Bad subset '{name}' given to gather_subset{}",
            did_you_mean(name, known())
        );
    }
    let is_required = |name: &str| {
        SUBSETS.iter().any(|other| other.requires.contains(&name) && other.is_chosen_by(&requested))
    };
    Ok(SUBSETS
        .iter()
        .filter(|subset| subset.is_chosen_by(&requested) || is_required(subset.name()))
        .collect())
}
