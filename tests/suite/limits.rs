//! Large input that real projects have, which must stay within the limits.

use crate::support::Sandbox;

/// Renders `template` for one host of an inventory of `hosts` hosts, with `vars` as
/// `group_vars/all.yml`.
#[track_caller]
fn rendered(hosts: usize, vars: &str, template: &str) -> String {
    let sandbox = Sandbox::with_tasks(" [template: {src: a.j2, dest: out}]");
    sandbox.write("hosts", format!("h[1:{hosts}] ansible_connection=local").as_bytes());
    sandbox.write("group_vars/all.yml", vars.as_bytes());
    sandbox.write("a.j2", template.as_bytes());
    sandbox.run("play site.yml -l h1").success();
    sandbox.read("out")
}

#[test]
fn a_loop_adds_to_a_list_thousands_of_times() {
    for add in [
        "{% set all.users = all.users + [user] %}",
        "{% set _ = all.users.append(user) %}",
        "{% set _ = table.users.append(user) %}",
        "{% set _ = table.update({'users': table.users + [user]}) %}",
    ] {
        let template = format!(
            "{{% set all = namespace(users=[]) %}}{{% set table = {{'users': []}} %}}\
             {{% for id in range(7000) %}}{{% set user = {{'id': id, 'key': 'k' * 400}} %}}{add}{{% endfor %}}\
             {{{{ (all.users + table.users) | sum(attribute='id') }}}}"
        );
        assert_eq!(rendered(1, "", &template), "24496500", "{add}");
    }
}

#[test]
fn a_tag_holds_a_table_of_any_length() {
    let pairs: String = (0..20_000).map(|id| format!("'k{id}': [{id}, 1 + 1],\n")).collect();
    let template = format!("{{% set table = {{{pairs}}} %}}{{{{ table.k19999 }}}}");
    assert_eq!(rendered(1, "", &template), "[19999, 2]");
}

#[test]
fn a_list_holds_the_facts_of_a_thousand_hosts() {
    let mounts: String =
        (0..100).map(|id| format!("  m{id}: {{options: {}}}\n", "o".repeat(3000))).collect();
    let vars = format!(
        "found:\n{mounts}\
         all_found: \"{{{{ groups.all | map('extract', hostvars, 'found') | list }}}}\"\n"
    );
    let template = "{{ all_found | length }} {{ all_found[-1].m99.options | length }}";
    assert_eq!(rendered(1000, &vars, template), "1000 3000");
}

#[test]
fn a_loop_visits_all_pairs_of_a_thousand_hosts() {
    let template = "{% for one in groups.all %}{% for other in groups.all %}\
        {% set peer = other %}{% set own = one %}{% if own == peer and loop.last %}{{ own }}{% endif %}\
        {% endfor %}{% endfor %}";
    assert_eq!(rendered(1000, "", template), "h1000");
}

#[test]
fn macros_and_conditions_nest_deeper_than_in_ansible() {
    let template = "{% macro down(n) %}{% for _ in [1] if n %}{{ down(n - 1) }}{% else %}end\
        {% endfor %}{% endmacro %}{{ down(500) }}";
    assert_eq!(rendered(1, "", template), "end");
    let choices: String = (0..500).map(|id| format!("'c{id}' if n == {id} else ")).collect();
    assert_eq!(rendered(1, "n: 499", &format!("{{{{ {choices}'none' }}}}")), "c499");
}
