//! `setup`: the host's facts, from one script and one round trip.

mod custom;
mod distribution;
mod found;
mod hardware;
mod identity;
mod interfaces;
mod managers;
mod mounts;
mod platform;
mod release;
mod storage;
mod subsets;
mod virtualization;

use anyhow::Result;
use muster_inventory::{Map, Value, map, regex};

use self::found::Found;
use self::subsets::Subset;
use crate::bridge::Interpreter;
use crate::catalogue::{Spec, module};
use crate::{Call, Reply};

pub(crate) const MODULES: &[&Spec] = &[&SETUP, &GATHER_FACTS];

/// Ansible's mark on the facts of a host that need not be asked again. `setup` does not leave it.
pub const GATHERED: &str = "_ansible_facts_gathered";

const DISCOVERED_PYTHON: &str = "discovered_interpreter_python";

const PARAMETERS: &str = "gather_subset:list=all gather_timeout:int filter:list \
    fact_path:path=/etc/ansible/facts.d parallel:bool";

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

async fn gather(call: &Call<'_>) -> Result<Map> {
    let mut asked = call.list("gather_subset");
    if asked.is_empty() {
        asked.push("all".into());
    }
    let subsets = subsets::chosen(&asked)?;
    let python = Interpreter::of(b"#!python", call)?;
    let found = probe(call, &subsets, &python).await?;
    let mut facts: Map = subsets
        .iter()
        .flat_map(|subset| (subset.gather)(&found))
        .map(|(name, value)| (prefixed("ansible", &name), value))
        .collect();
    let mut warnings = Vec::new();
    if subsets.iter().any(|subset| subset.name() == "local") {
        let local = custom::local(&found, call.word("fact_path"), &mut warnings);
        facts.insert("ansible_local".into(), local.into());
    }
    for program in ["facter", "ohai"] {
        let own = custom::from_program(&found, program, &mut warnings);
        facts.extend(own.into_iter().map(|(name, value)| (prefixed(program, &name), value)));
    }
    for warning in warnings.into_iter().chain(mounts::warnings(&found)) {
        call.warn(warning);
    }
    facts.extend(map! { "gather_subset" => Value::from_iter(asked), "module_setup" => true });
    keep_matching(&mut facts, &call.list("filter"))?;
    if Interpreter::searches_for_python(call)?
        && call.fact(DISCOVERED_PYTHON).is_none()
        && let Some(path) = found.filled("interpreter")
    {
        facts.insert(DISCOVERED_PYTHON.into(), path.into());
    }
    Ok(facts)
}

async fn probe(call: &Call<'_>, subsets: &[&Subset], python: &Interpreter) -> Result<Found> {
    let names: Vec<_> = subsets.iter().map(|subset| subset.name()).collect();
    let seconds = call.number("gather_timeout").filter(|seconds| *seconds > 0).unwrap_or(10);
    let script = call
        .bare_script(include_str!("gather.sh"))
        .using(include_str!("hardware.sh"))
        .using(include_str!("network.sh"))
        .using(include_str!("functions.sh"))
        .var("_m_subsets", format!(" {} ", names.join(" ")))
        .var("_m_fact_path", call.word("fact_path"))
        .var("_m_timeout", seconds)
        .var("_m_pythons", python.candidates().join("\n"))
        .var("_m_package_managers", managers::package_manager_paths())
        .var("_m_dmi_keywords", hardware::dmidecode_keywords())
        .args(python.arguments());
    Ok(Found::new(call.probe(script).await?))
}

/// `ansible_fqdn` and `ansible_domain`, as the host's resolver gives them now.
pub(crate) async fn resolved_names(call: &Call<'_>) -> Result<Map> {
    let subsets = subsets::chosen(&["!all,!min,platform".into()])?;
    let facts = platform::platform(&probe(call, &subsets, &Interpreter::default()).await?);
    Ok(map! { "ansible_fqdn" => facts.get("fqdn"), "ansible_domain" => facts.get("domain") })
}

fn prefixed(prefix: &str, name: &Value) -> Value {
    format!("{prefix}_{name}").replace('-', "_").into()
}

/// A pattern may leave out `ansible_`. An empty one matches everything.
fn keep_matching(facts: &mut Map, patterns: &[String]) -> Result<()> {
    if patterns.is_empty() || patterns.iter().any(String::is_empty) {
        return Ok(());
    }
    let patterns: Vec<_> =
        patterns.iter().map(|pattern| regex::wildcard(pattern)).collect::<Result<_>>()?;
    let matches = |name: &str| {
        patterns.iter().any(|pattern| regex::matches_start(pattern, name).unwrap_or(false))
    };
    facts.retain(|name, _| {
        let name = name.as_str().unwrap_or_default();
        matches(name) || name.strip_prefix("ansible_").is_some_and(matches)
    });
    Ok(())
}

#[cfg(fuzzing)]
pub(crate) fn fuzz(fields: muster_tasks::Fields) {
    let found = Found::new(fields);
    subsets::SUBSETS.iter().for_each(|subset| drop((subset.gather)(&found)));
    custom::local(&found, "", &mut Vec::new());
}
