//! `setup`: the host's facts, from one script and one round trip.

mod custom;
mod distribution;
mod hardware;
mod identity;
mod interfaces;
mod managers;
mod mounts;
mod platform;
mod raw;
mod release;
mod storage;
mod subsets;
mod virtualization;

use anyhow::Result;
use muster_inventory::{Map, Value, map, regex};

use self::raw::RawFacts;
use self::subsets::Subset;
use crate::arguments::{HostPath, arguments};
use crate::bridge::Interpreter;
use crate::catalogue::{Spec, module};
use crate::{Call, Reply};

pub(crate) const MODULES: &[&Spec] = &[&SETUP, &GATHER_FACTS];

/// The fact by which Ansible marks a host whose facts need not be gathered again. `gather_facts`
/// sets it, and `setup` does not.
pub const GATHERED: &str = "_ansible_facts_gathered";

const DISCOVERED_PYTHON: &str = "discovered_interpreter_python";

const SETUP: Spec = module!("setup", SetupArgs, setup);

const GATHER_FACTS: Spec = module!("gather_facts", SetupArgs, gather_facts);

arguments! {
    struct SetupArgs {
        gather_subset: Vec<String> = "all",
        gather_timeout: Option<i64>,
        filter: Vec<String>,
        fact_path: HostPath = "/etc/ansible/facts.d",
        #[expect(dead_code, reason = "one script gathers all the facts")]
        parallel: bool,
    }
}

async fn setup(call: &Call<'_>, args: &SetupArgs) -> Result<Reply> {
    Ok(Reply::from_facts(gather(call, args).await?))
}

async fn gather_facts(call: &Call<'_>, args: &SetupArgs) -> Result<Reply> {
    let mut facts = gather(call, args).await?;
    facts.insert(GATHERED.into(), true.into());
    Ok(Reply::from_facts(facts))
}

async fn gather(call: &Call<'_>, args: &SetupArgs) -> Result<Map> {
    let mut requested = args.gather_subset.clone();
    if requested.is_empty() {
        requested.push("all".into());
    }
    let subsets = subsets::chosen(&requested)?;
    let python = Interpreter::for_module(b"#!python", call)?;
    let raw = probe(call, &subsets, &python, &args.fact_path, args.gather_timeout).await?;
    let mut facts: Map = subsets
        .iter()
        .flat_map(|subset| (subset.gather)(&raw))
        .map(|(name, value)| (prefixed("ansible", &name), value))
        .collect();
    let mut warnings = Vec::new();
    if subsets.iter().any(|subset| subset.name() == "local") {
        let local = custom::local(&raw, &args.fact_path, &mut warnings);
        facts.insert("ansible_local".into(), local.into());
    }
    for program in ["facter", "ohai"] {
        let program_facts = custom::from_program(&raw, program, &mut warnings);
        facts.extend(
            program_facts.into_iter().map(|(name, value)| (prefixed(program, &name), value)),
        );
    }
    for warning in warnings.into_iter().chain(mounts::warnings(&raw)) {
        call.warn(warning);
    }
    facts.extend(map! { "gather_subset" => Value::from_iter(requested), "module_setup" => true });
    keep_matching(&mut facts, &args.filter)?;
    if Interpreter::searches_for_python(call)?
        && call.fact(DISCOVERED_PYTHON).is_none()
        && let Some(path) = raw.filled("interpreter")
    {
        facts.insert(DISCOVERED_PYTHON.into(), path.into());
    }
    Ok(facts)
}

async fn probe(
    call: &Call<'_>,
    subsets: &[&Subset],
    python: &Interpreter,
    fact_path: &str,
    timeout: Option<i64>,
) -> Result<RawFacts> {
    let names: Vec<_> = subsets.iter().map(|subset| subset.name()).collect();
    let seconds = timeout.filter(|seconds| *seconds > 0).unwrap_or(10);
    let script = call
        .bare_script(include_str!("gather.sh"))
        .using(include_str!("hardware.sh"))
        .using(include_str!("network.sh"))
        .using(include_str!("functions.sh"))
        .var("_m_subsets", format!(" {} ", names.join(" ")))
        .var("_m_fact_path", fact_path)
        .var("_m_timeout", seconds)
        .var("_m_pythons", python.candidates().join("\n"))
        .var("_m_package_managers", managers::package_manager_paths())
        .var("_m_dmi_keywords", hardware::dmidecode_keywords())
        .args(python.arguments());
    Ok(RawFacts::new(call.probe(script).await?))
}

/// `ansible_fqdn` and `ansible_domain`, as the host's resolver gives them now.
pub(crate) async fn resolved_names(call: &Call<'_>) -> Result<Map> {
    let subsets = subsets::chosen(&["!all,!min,platform".into()])?;
    let raw = probe(call, &subsets, &Interpreter::default(), "", None).await?;
    let facts = platform::platform(&raw);
    Ok(map! { "ansible_fqdn" => facts.get("fqdn"), "ansible_domain" => facts.get("domain") })
}

fn prefixed(prefix: &str, name: &Value) -> Value {
    format!("{prefix}_{name}").replace('-', "_").into()
}

/// Keeps only the facts whose names match one of `patterns`. A pattern may leave out `ansible_`,
/// and an empty one matches everything.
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
    let raw = RawFacts::new(fields);
    subsets::SUBSETS.iter().for_each(|subset| drop((subset.gather)(&raw)));
    custom::local(&raw, "", &mut Vec::new());
}
