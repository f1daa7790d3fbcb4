use std::collections::HashSet;
use std::time::Duration;

use anyhow::Result;
use muster_inventory::{Map, Value, map};

use super::{Field, Items, OtherArguments, Presence, WithMap, at_most_one_of, named};
use crate::catalogue::{CATEGORIES, Spec, module};
use crate::{Call, Reply};

arguments! {
    struct SampleArgs {
        #[aliases("key")]
        name: String,
        r#use: Option<String>,
        state: Presence = Presence::Present,
        timeout: Duration = 30,
        lists: WithMap<ListArgs>,
        force: bool,
        enabled: Option<bool>,
        others: OtherArguments,
    }
}

arguments! {
    struct ListArgs {
        names: Vec<String>,
        patterns: Items,
    }
}

const SAMPLE: Spec = module!("sample", SampleArgs, sample);

async fn sample(_call: &Call<'_>, _args: &SampleArgs) -> Result<Reply> {
    Ok(Reply::new(false))
}

fn read(given: Map) -> Result<SampleArgs> {
    Ok(SampleArgs::read(&SAMPLE.validate_arguments(given)?, ""))
}

fn error_of<T>(outcome: Result<T>) -> String {
    outcome.err().unwrap().to_string()
}

#[test]
fn a_parameter_that_is_left_out_or_null_has_its_default() {
    let args = read(map! { "name" => "a", "use" => Value::Null, "state" => Value::Null }).unwrap();
    assert_eq!(args.r#use, None);
    assert!(args.state.is_present());
    assert_eq!(args.timeout, Duration::from_secs(30));
    assert!(!args.force);
    assert_eq!(args.enabled, None);
    assert!(args.lists.map.is_empty());
    assert!(args.others.0.is_empty());
}

#[test]
fn given_values_are_converted_to_the_types_of_their_fields() {
    let args = read(map! {
        "key" => 7,
        "use" => "",
        "state" => "absent",
        "timeout" => "1.5",
        "patterns" => "",
        "names" => "",
        "force" => "yes",
        "enabled" => "off",
        "colour" => "red",
    })
    .unwrap();
    assert_eq!(args.name, "7");
    assert_eq!(args.r#use.as_deref(), Some(""));
    assert!(!args.state.is_present());
    assert_eq!(args.timeout, Duration::from_millis(1500));
    assert!(args.lists.names.is_empty());
    assert_eq!(*args.lists.patterns, [""]);
    assert!(args.lists.map.keys().map(ToString::to_string).eq(["names", "patterns"]));
    assert!(args.force);
    assert_eq!(args.enabled, Some(false));
    assert_eq!(args.others.0, map! { "colour" => "red" });
}

#[test]
fn errors_name_the_parameter_as_a_task_writes_it() {
    assert_eq!(error_of(read(Map::new())), "missing required arguments: name");
    assert_eq!(
        error_of(read(map! { "name" => "a", "state" => "gone" })),
        "value of state must be one of: absent, present, got: gone"
    );
    let args = read(map! { "name" => "a", "use" => "-x", "enabled" => false }).unwrap();
    assert_eq!(error_of(named!(args.r#use).operand()), "use must not start with a dash");
    assert_eq!(
        error_of(at_most_one_of!(args.r#use, args.enabled)),
        "parameters are mutually exclusive: use|enabled"
    );
}

#[test]
fn no_module_declares_a_name_twice() {
    for spec in CATEGORIES.iter().flat_map(|(_, modules)| modules.iter()) {
        let mut seen = HashSet::new();
        for name in spec.declared().into_iter().flat_map(|parameter| parameter.names()) {
            assert!(seen.insert(name), "{} declares {name} twice", spec.name());
        }
    }
}
