//! Tests of the template limits: templates far past them are refused, and templates at them fit the
//! stack.

use muster_templates::CHAIN_LENGTH;

use super::template_tests::{error_of, host};

fn output_of(template: &str) -> String {
    host().template(&template.into()).unwrap().to_string()
}

#[test]
fn runaway_templates_are_refused() {
    let repeat = |body: &str| {
        format!(
            "{{% set s = namespace(x='ab') %}}{{% set a = [] %}}\
             {{% for _ in range(9999) %}}{body}{{% endfor %}}"
        )
    };
    let on_long_text = |template: &str| format!("{{% set long = 'a' * 10**8 %}}{template}");
    for (template, expected) in [
        ("{{ 'ab' * 10**12 }}".to_owned(), "limit"),
        ("{{ l * 10**12 }}".to_owned(), "limit"),
        ("{{ range(10**12) }}".to_owned(), "limit"),
        ("{{ query('sequence', 'end=999999999999') }}".to_owned(), "limit"),
        ("{{ 'a' | center(10**12) }}".to_owned(), "limit"),
        ("{{ '%999999999999d' % 1 }}".to_owned(), "limit"),
        ("{{ ('a' * 99999) | replace('a', 'b' * 99999) }}".to_owned(), "limit"),
        ("{{ range(9999) | product(range(9999)) }}".to_owned(), "limit"),
        ("{{ 9 ** 99 }}".to_owned(), "64 bits"),
        ("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}".to_owned(), "recursion"),
        ("{% for x in l recursive %}{{ loop(l) }}{% endfor %}".to_owned(), "recursion"),
        (repeat("{% set s.x = s.x ~ s.x %}"), "limit"),
        (repeat("{% set s.x = [s.x] %}"), "levels deep"),
        (repeat("{% set s.x = [s.x, s.x] %}"), "written out in full"),
        (repeat("{% set s.x = s %}"), "cannot be used as a value"),
        (repeat("{% set _ = a.append(a) %}"), "limit"),
        (repeat(&"text".repeat(9999)), "prints more than the limit"),
        (on_long_text(&repeat("{% if long is string %}{% endif %}")), "million steps"),
        (on_long_text("{% macro f(x) %}{{ f(x ~ 1) }}{% endmacro %}{{ f(long) }}"), "at once"),
        (format!("{{{{ 1{} }}}}", " + 1".repeat(99_999)), "limit"),
        (
            format!(
                "{{{{ {}1{} }}}}",
                "(".repeat(50),
                format!("){}", " + 1".repeat(200)).repeat(50)
            ),
            "limit",
        ),
        (format!("{{{{ {}1 }}}}", "(".repeat(1990)), "not valid"),
        (format!("{{% if 0 %}}{}{{% endif %}}", "{% elif 0 %}".repeat(99_999)), "limit"),
    ] {
        let error = error_of(&template);
        assert!(error.contains(expected), "{template:.80}: {error}");
    }
}

#[test]
fn the_longest_allowed_templates_fit_the_stack() {
    let sum = format!("{{{{ 0{} }}}}", " + 1".repeat(CHAIN_LENGTH));
    let branches = "{% elif 0 %}".repeat(CHAIN_LENGTH);
    assert_eq!(
        output_of(&format!("{{% if 0 %}}{branches}{{% else %}}{sum}{{% endif %}}")),
        CHAIN_LENGTH.to_string()
    );
    assert_eq!(output_of(&format!("{{{{ {}'x' }}}}", "0 if 0 else ".repeat(CHAIN_LENGTH))), "x");
    assert_eq!(output_of(&format!("{{{{ {}1 }}}}", "-".repeat(CHAIN_LENGTH))), "1");
    assert_eq!(output_of(&format!("{{{{ {}1 }}}}", "-".repeat(490))), "1");
}
