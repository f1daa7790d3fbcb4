//! Tests of templates that cannot be compared with Ansible: limits, refusals and safety. Results
//! are compared with Ansible's in `tests/conformance`.

use muster_templates::registry::{self, Kind};
use muster_values::{Map, Value};
use proptest::prelude::*;

use crate::testing::{inventory, seeded};
use crate::{HostVars, Variables};

pub(super) fn host() -> HostVars {
    let (inventory, _folder) = inventory(&[("hosts", "a n=5 l=[1,2] m=\"{'k': 'é'}\"")]);
    Variables::new(inventory, Map::new()).unwrap().host("a").unwrap()
}

pub(super) fn error_of(template: &str) -> String {
    host().template(&template.into()).unwrap_err().to_string()
}

#[test]
fn errors_name_what_is_missing() {
    for (template, expected) in [
        ("{{ 1 | a.b.nope }}", "the filter a.b.nope is not supported"),
        ("{{ 1 is nope }}", "the test nope is not supported"),
        ("{{ lookup('nope', 'x') }}", "the lookup nope is not supported"),
        ("{{ nope() | default(1) }}", "'nope' is undefined, or is a function"),
        ("{{ 'a'.nope() }}", "the method nope of text is not supported"),
        ("{{ l | sort(nope=1) }}", "sort: the argument nope is not supported"),
        ("{{ '%(é)s' % m }}", "a key in a format must be ASCII"),
        ("{{ '{0[é]}'.format(m) }}", "a key in a format must be ASCII"),
        ("{{ m[nope] | default(1) }}", "'nope' is undefined"),
        ("{{ m | attr('keys') is defined }}", "the method keys cannot be used as a value"),
        ("{{ 'a' | attr('upper') | default(1) }}", "the method upper cannot be used as a value"),
        ("{{ '{!r}'.format('a') }}", "format"),
        ("{{ lookup('env', 'HOME') | trim | type_debug }}", "use `is string`"),
        ("{{ '18446744073709551615' | int + 1 }}", "an integer beyond 64 bits"),
        ("{{ m.nope }}", "'dict object' has no attribute 'nope'"),
        ("{% include 'x' %}", "non-existing template 'x'"),
    ] {
        assert!(error_of(template).contains(expected), "{}", error_of(template));
    }
}

#[test]
fn undefined_is_strict_wherever_it_is_used() {
    for usage in [
        "[nope]",
        "{'a': [nope]} | to_json",
        "nope == 1",
        "not nope",
        "nope or 1",
        "1 if nope",
        "[nope] | join",
        "nope.x()",
    ] {
        assert_eq!(
            error_of(&format!("{{{{ {usage} }}}}")),
            "host a: 'nope' is undefined",
            "{usage}"
        );
    }
    assert_eq!(error_of("{% if nope.a %}{% endif %}"), "host a: 'nope' is undefined");
}

#[test]
fn text_from_a_host_is_never_templated() {
    let facts = Map::from([("fact".into(), Value::from("{ 1 / 0 }}").into_unsafe())]);
    let host = host().with_facts(facts);
    let joined = host.template(&"{{ ['{' ~ fact] }}".into()).unwrap();
    assert_eq!(host.template(&joined).unwrap().to_string(), "['{{ 1 / 0 }}']");
}

proptest! {
    #![proptest_config(seeded(1500))]

    #[test]
    fn no_filter_panics_on_odd_arguments(
        filter in prop::sample::select(registry::names(Kind::Filter)),
        values in prop::collection::vec(
            concat!(
                r"n|l|m|none|true|-1|0|1\.5|1e999|9223372036854775807|",
                r"\(-9223372036854775807 - 1\)|",
                r"''|'é'|'\\1'|'::/0'|'10\.0\.0\.1/30'|\[\]|\[m, 1\]",
            ),
            1..4,
        ),
    ) {
        let template = format!("{{{{ ({}) | {filter}({}) }}}}", values[0], values[1..].join(", "));
        if let Err(error) = host().template(&template.as_str().into()) {
            let is_syntax_error = error.to_string().contains("template is not valid");
            prop_assert!(!is_syntax_error, "{}: {}", template, error);
        }
    }
}
