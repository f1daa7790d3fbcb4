use std::collections::BTreeMap;

use muster_values::yaml::parse_yaml_map;

use super::*;
use crate::testing::{inventory, vault_key};

fn map(yaml: &str) -> Map {
    parse_yaml_map(yaml, "test").unwrap()
}

/// The variables of host `a` in an inventory of hosts `a` and `b`, with `all` as its
/// `group_vars/all.yml`.
fn host_with(all: &str) -> HostVars {
    let (inventory, _folder) =
        inventory(&[("hosts", "[g]\na ip=1\nb ip=2\n"), ("group_vars/all.yml", all)]);
    Variables::new(inventory, map("extra: e")).unwrap().host("a").unwrap()
}

fn text(host: &HostVars, name: &str) -> String {
    host.get::<String>(name).map_or_else(|error| error.to_string(), Option::unwrap_or_default)
}

#[test]
fn each_level_overrides_the_one_below() {
    let host = host_with("written: w\nfact: w\nextra: w\nseen: '{{ low }}{{ hostvars.a.fact }}'")
        .with_defaults(map("{low: first, written: d}"))
        .with_defaults(map("low: '{{ written }}2'"))
        .with_facts(map("{fact: f, extra: f}"));
    assert_eq!(
        ["written", "fact", "extra", "seen"].map(|name| text(&host, name)),
        ["w", "f", "e", "w2f"]
    );
    assert_eq!(text(&host.with_overrides(map("extra: o")), "extra"), "o");
    assert!(host.origin("written").unwrap().ends_with("group_vars/all.yml:1"));
    assert_eq!((host.origin("extra").as_deref(), host.origin("low")), (Some("-e"), None));
    assert_eq!(host.names(), ["written", "fact", "extra", "seen", "ip"]);
}

#[test]
fn one_variable_never_evaluates_another() {
    let host = host_with(
        "bad: \"{{ 1 / 0 }}\"\n\
         ips: \"{{ groups.g | map('extract', hostvars) | map(attribute='ip') }}\"",
    );
    assert_eq!(host.get::<Vec<u8>>("ips").unwrap(), Some(vec![1, 2]));
}

#[test]
fn unset_null_and_omitted_are_absent() {
    let host = host_with("empty:\ngone: '{{ omit }}'\npart: {a: '{{ omit }}', b: 1}");
    for name in ["unset", "empty", "gone"] {
        assert_eq!(host.get::<String>(name).unwrap(), None);
    }
    assert_eq!(host.get("part").unwrap(), Some(BTreeMap::from([("b".to_owned(), 1)])));
}

#[test]
fn errors_name_the_host_the_variables_and_their_lines() {
    let host = host_with(
        "a: '{{ b }}'\nb: '{{ absent.x }}'\nc: '{{ d }}'\nd: \"{{ hostvars.a.c | default(1) }}\"",
    );
    let error = text(&host, "a");
    assert!(
        error.starts_with("host a: a (")
            && error.contains("all.yml:1): b (")
            && error.ends_with("all.yml:2): 'absent' is undefined"),
        "{error}"
    );
    assert!(text(&host, "c").ends_with("it is defined in terms of itself"));
    assert!(
        host.get::<bool>("extra")
            .unwrap_err()
            .to_string()
            .starts_with("host a: extra (-e): expected a boolean")
    );
}

#[test]
fn long_chains_are_refused_without_overflowing_the_stack() {
    let chain: String =
        (0..300).map(|n| format!("v{n}: '{{{{ [[[v{}]]][0][0][0] }}}}'\n", n + 1)).collect();
    let host = host_with(&(chain + "v300: end"));
    assert!(text(&host, "v0").ends_with("more than 100 levels deep"));
    assert_eq!(text(&host, "v201"), "end");
}

#[test]
fn vault_values_are_decrypted_when_used_and_never_quoted() {
    let encrypted = vault_key().encrypt(b"hunter2 {{ x }}", None).unwrap().replace('\n', "\n  ");
    let host = host_with(&format!(
        "pass: !vault |\n  {encrypted}\nleak: \"{{{{ lookup('file', pass) }}}}\""
    ));
    assert!(host.variables.decrypted_secrets().is_empty());
    let error = text(&host, "leak");
    assert!(error.contains("********") && !error.contains("hunter2"), "{error}");
    assert_eq!(text(&host, "pass"), "hunter2 {{ x }}");
    assert_eq!(
        host.variables.decrypted_secrets(),
        [
            "hunter2 {{ x }}",
            "hunter2%20%7B%7B%20x%20%7D%7D",
            "hunter2+%7B%7B+x+%7D%7D",
            "aHVudGVyMiB7eyB4IH19"
        ]
    );
}

#[test]
fn encrypted_files_are_never_quoted() {
    let host =
        host_with(&vault_key().encrypt(b"a: 'pw{{hunter2}}'\nb: 'pw{% hunter2 %}'", None).unwrap());
    for name in ["a", "b"] {
        let error = text(&host, name);
        assert!(error.contains("encrypted") && !error.contains("hunter2"), "{error}");
    }
}

#[test]
fn a_derived_group_gets_its_files_and_leaves_depths_alone() {
    let (mut inventory, _folder) = inventory(&[
        ("hosts", "[kube-node]\nn\n[etcd]\nn\ne\n[zone]\nn\n"),
        ("group_vars/k8s_cluster.yml", "{a: cluster, b: cluster, c: cluster}"),
        ("group_vars/kube_node.yml", "{b: node, c: node}"),
        ("group_vars/zone.yml", "c: zone"),
    ]);
    for _ in 0..2 {
        inventory.derive_group("kube_node", &["kube-node"]).unwrap();
        inventory.derive_group("k8s_cluster", &["kube_node", "absent"]).unwrap();
    }
    assert_eq!(inventory.group_hosts("k8s_cluster"), ["n"]);
    let host = Variables::new(inventory, Map::new()).unwrap().host("n").unwrap();
    assert_eq!(["a", "b", "c"].map(|name| text(&host, name)), ["cluster", "node", "zone"]);
}

#[test]
fn a_cached_result_is_used_only_while_its_inputs_are_unchanged() {
    let host = host_with(
        "outer: ['{{ inner }}']\n\
         inner: '{{ given | default(none) | to_json if is_on else spare }}'\n\
         is_on: true\n\
         spare: '{{ 1 / 0 }}'\n\
         chance: '{{ 1000000000000 | random }}'\n\
         by_chance: '{{ chance }}'\n\
         theirs: '{{ hostvars[inventory_hostname].ip }}'",
    );
    let outer = |given: &str| {
        host.with_overrides(map(given)).get::<Vec<String>>("outer").map(|all| all.unwrap().concat())
    };
    for _ in 0..2 {
        let seen = [
            "{}",
            "given: 1",
            "given: true",
            "given: 1.0",
            "given: {a: 1, b: 2}",
            "given: {b: 2, a: 1}",
        ]
        .map(|given| outer(given).unwrap());
        assert_eq!(
            seen,
            ["null", "1", "true", "1.0", r#"{"a": 1, "b": 2}"#, r#"{"b": 2, "a": 1}"#]
        );
        assert!(outer("is_on: false").is_err());
        assert_eq!(outer("inner: other").unwrap(), "other");
    }
    let evaluate_again = |name| text(&host.with_overrides(Map::new()), name);
    assert_ne!(evaluate_again("by_chance"), evaluate_again("by_chance"));
    assert_eq!(
        [evaluate_again("theirs"), text(&host.variables().host("b").unwrap(), "theirs")],
        ["1", "2"]
    );
}
