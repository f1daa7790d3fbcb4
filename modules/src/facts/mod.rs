//! `setup`: the host's facts, from one script and one round trip.

mod distribution;
mod found;
mod hardware;
mod identity;
mod interfaces;
mod platform;
mod storage;

use anyhow::{Result, ensure};
use muster_inventory::{Map, Value, did_you_mean, regex};

use self::found::Found;
use crate::catalogue::{Spec, module};
use crate::{Call, Reply};

pub(crate) const MODULES: &[&Spec] = &[&SETUP, &GATHER_FACTS];

/// Ansible's mark on the facts of a host that need not be asked again. `setup` does not leave it.
pub const GATHERED: &str = "_ansible_facts_gathered";

const PARAMETERS: &str = "gather_subset:list=all gather_timeout:int filter:list fact_path:path=/etc/ansible/facts.d parallel:bool";

const SETUP: Spec = module("setup", PARAMETERS, |call| {
    Box::pin(async { Ok(Reply::of_facts(gather(call).await?)) })
});

const GATHER_FACTS: Spec = module("gather_facts", PARAMETERS, |call| {
    Box::pin(async {
        let mut facts = gather(call).await?;
        facts.insert(GATHERED.into(), true.into());
        Ok(Reply::of_facts(facts))
    })
});

struct Subset {
    /// Its own name, then the names of facts that also select it.
    names: &'static str,
    is_minimal: bool,
    gather: fn(&Found) -> Map,
}

const fn minimal(names: &'static str, gather: fn(&Found) -> Map) -> Subset {
    Subset { names, is_minimal: true, gather }
}

const fn optional(names: &'static str, gather: fn(&Found) -> Map) -> Subset {
    Subset { names, is_minimal: false, gather }
}

const SUBSETS: &[Subset] = &[
    minimal(
        "platform system kernel kernel_version machine architecture machine_id python_version",
        platform::platform,
    ),
    minimal(
        "distribution distribution_version distribution_release distribution_major_version os_family",
        distribution::distribution,
    ),
    minimal("lsb", distribution::lsb),
    minimal("pkg_mgr", distribution::package_manager),
    minimal("service_mgr", platform::service_manager),
    minimal("selinux", platform::selinux),
    minimal("apparmor", platform::apparmor),
    minimal("fips", platform::fips),
    minimal("cmdline", platform::command_line),
    minimal("date_time", platform::date_time),
    minimal("python", platform::python),
    minimal("caps system_capabilities system_capabilities_enforced", |_| Map::new()),
    minimal("dns", identity::dns),
    minimal("env", identity::environment),
    minimal("local", identity::local),
    minimal(
        "user user_id user_uid user_gid user_gecos user_dir user_shell real_user_id effective_user_id effective_group_ids",
        identity::user,
    ),
    minimal(
        "ssh_pub_keys ssh_host_pub_keys ssh_host_key_dsa_public ssh_host_key_rsa_public ssh_host_key_ecdsa_public ssh_host_key_ed25519_public",
        identity::host_keys,
    ),
    optional(
        "hardware processor processor_cores processor_count mounts devices",
        hardware::hardware,
    ),
    optional(
        "network interfaces default_ipv4 default_ipv6 all_ipv4_addresses all_ipv6_addresses",
        interfaces::network,
    ),
    optional(
        "virtual virtualization_type virtualization_role virtualization_tech_guest virtualization_tech_host",
        hardware::virtualization,
    ),
    optional("loadavg", hardware::load),
    optional("chroot is_chroot", platform::chroot),
    optional("facter ohai iscsi nvme fibre_channel_wwn", |_| Map::new()),
];

impl Subset {
    fn name(&self) -> &'static str {
        self.names.split(' ').next().unwrap_or_default()
    }
}

fn chosen(asked: &[String]) -> Result<Vec<&'static Subset>> {
    let known = || SUBSETS.iter().flat_map(|subset| subset.names.split(' ')).chain(["all", "min"]);
    let asked: Vec<_> = asked.iter().flat_map(|names| names.split(',')).map(str::trim).collect();
    for name in asked.iter().filter(|name| !name.starts_with('!')) {
        ensure!(
            known().any(|own| own == *name),
            "Bad subset '{name}' given to gather_subset{}",
            did_you_mean(name, known())
        );
    }
    let has = |name: &str| asked.contains(&name);
    let is_named = |subset: &Subset, prefix: &str| {
        subset.names.split(' ').any(|name| has(&format!("{prefix}{name}")))
    };
    let is_usual =
        |subset: &Subset| if subset.is_minimal { !has("!min") } else { has("all") && !has("!all") };
    // These need to know the system and its distribution, whose facts then come along.
    let is_needed = |subset: &Subset| match subset.name() {
        "platform" => ["hardware", "network", "service_mgr"].iter().any(|name| has(name)),
        "distribution" => ["network", "pkg_mgr", "service_mgr"].iter().any(|name| has(name)),
        _ => false,
    };
    Ok(SUBSETS
        .iter()
        .filter(|subset| {
            is_named(subset, "") || is_needed(subset) || is_usual(subset) && !is_named(subset, "!")
        })
        .collect())
}

async fn gather(call: &Call<'_>) -> Result<Map> {
    let subsets = chosen(&call.list("gather_subset"))?;
    let names: Vec<_> = subsets.iter().map(|subset| subset.name()).collect();
    let seconds = call.number("gather_timeout").unwrap_or(10).max(1).to_string();
    let script = call.bare_script(include_str!("gather.sh")).args([
        &format!(" {} ", names.join(" ")),
        call.word("fact_path"),
        &seconds,
    ]);
    let found = Found::new(call.probe(script).await?);
    let patterns = call
        .list("filter")
        .iter()
        .filter(|pattern| !pattern.is_empty())
        .map(|pattern| regex::wildcard(pattern))
        .collect::<Result<Vec<_>>>()?;
    let is_wanted = |name: &str| {
        let fits = |pattern| {
            [name, name.trim_start_matches("ansible_")]
                .iter()
                .any(|name| regex::matches_start(pattern, name).unwrap_or(false))
        };
        patterns.is_empty() || patterns.iter().any(fits)
    };
    let own = subsets
        .iter()
        .flat_map(|subset| (subset.gather)(&found))
        .map(|(name, value)| (format!("ansible_{name}").replace('-', "_"), value));
    let about = [
        ("gather_subset".to_owned(), Value::from_iter(call.list("gather_subset"))),
        ("module_setup".to_owned(), true.into()),
    ];
    Ok(own
        .chain(about)
        .filter(|(name, _)| is_wanted(name))
        .map(|(name, value)| (name.into(), value))
        .collect())
}

#[cfg(fuzzing)]
pub(crate) fn fuzz(fields: muster_tasks::Fields) {
    let found = Found::new(fields);
    SUBSETS.iter().for_each(|subset| drop((subset.gather)(&found)));
}
