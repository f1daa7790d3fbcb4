- hosts: a
  gather_facts: false
  ignore_errors: true
  vars:
    partly: {good: 1, missing: "{{ nope }}", broken: "{{ 1 // 0 }}", deep: {good: "{{ 1 + 1 }}", missing: "{{ nope }}"}}
    items: ["{{ 'a' }}", "{{ nope }}"]
    app: {root: /srv, logs: "{{ app.root }}/logs", size: "{{ app | length }}", got: "{{ app.get('root') }}"}
    chain: [1, "{{ chain[0] + 1 }}"]
    left: {x: "{{ right.y }}", z: 1}
    right: {y: "{{ left.z }}", w: "{{ left.x }}"}
    circle: {a: "{{ circle.b }}", b: "{{ circle.a }}", c: 1}
    effects: {quiet: 1, loud: "{{ lookup('pipe', 'touch ' ~ out ~ '/ran') }}"}
    broken: "{{ 1 // 0 }}"
    missing: "{{ nope }}"
    growing: {all: ["{{ 1 }}"]}
    folder: files
  tasks:
    - {set_fact: {r_good: ["{{ partly.good }}"]}}
    - {set_fact: {r_deep: ["{{ partly.deep['good'] }}"]}}
    - {set_fact: {r_missing: ["{{ partly.missing }}"]}}
    - {set_fact: {r_missing_default: ["{{ partly.missing | default('d') }}"]}}
    - {set_fact: {r_absent_default: ["{{ partly.absent | default('d') }}"]}}
    - {set_fact: {r_broken_default: ["{{ partly.broken | default('d') }}"]}}
    - {set_fact: {r_broken_defined: ["{{ partly.broken is defined }}"]}}
    - {set_fact: {r_whole: ["{{ partly }}"]}}
    - {set_fact: {r_whole_defined: ["{{ partly is defined }}"]}}
    - {set_fact: {r_whole_default: ["{{ partly.deep | default('d') }}"]}}
    - {set_fact: {r_whole_json: ["{{ partly | to_json }}"]}}
    - {set_fact: {r_keys: ["{{ partly.keys() | list }}"]}}
    - {set_fact: {r_has_key: ["{{ 'missing' in partly }}"]}}
    - {set_fact: {r_first_item: ["{{ items[0] }}"]}}
    - {set_fact: {r_last_item: ["{{ items[-1] | default('d') }}"]}}
    - {set_fact: {r_item_count: ["{{ items | length }}"]}}
    - {set_fact: {r_defined_items: ["{{ items | select('defined') | list }}"]}}
    - {set_fact: {r_text_items: ["{{ items | select('string') | list }}"]}}
    - {set_fact: {r_defaulted_items: ["{{ items | map('default', 'd') | list }}"]}}
    - {set_fact: {r_joined_items: ["{{ items | join }}"]}}
    - {set_fact: {r_compared_items: ["{{ items == ['a', 'b'] }}"]}}
    - {set_fact: {r_among_items: ["{{ 'a' in items }}"]}}
    - {set_fact: {r_not_among_items: ["{{ 'z' in items }}"]}}
    - {set_fact: {r_own_entry: ["{{ app.logs }}"]}}
    - {set_fact: {r_own_length: ["{{ app.size }}"]}}
    - {set_fact: {r_own_method: ["{{ app.got }}"]}}
    - {set_fact: {r_own_whole: ["{{ app }}"]}}
    - {set_fact: {r_own_item: ["{{ chain }}"]}}
    - {set_fact: {r_mutual: ["{{ [left, right] }}"]}}
    - {set_fact: {r_circle: ["{{ circle.a }}"]}}
    - {set_fact: {r_beside_circle: ["{{ circle.c }}"]}}
    - {set_fact: {r_quiet: ["{{ effects.quiet }}"]}}
    - {set_fact: {r_unused_failure: ["{{ true | ternary('a', broken) }}"]}}
    - {set_fact: {r_unused_default: ["{{ 'a' | default('x' | from_json) }}"]}}
    - {set_fact: {r_failure_default: ["{{ broken | default('d') }}"]}}
    - {set_fact: {r_through_filter: ["{{ nope | upper | default('d') }}"]}}
    - {set_fact: {r_through_argument: ["{{ 'a' | replace('a', nope) | default('d') }}"]}}
    - {set_fact: {r_through_method: ["{{ nope.split(',') | default('d') }}"]}}
    - {set_fact: {r_through_lookup: ["{{ lookup('env', nope) | default('d') }}"]}}
    - {set_fact: {r_through_test: ["{{ nope is string }}"]}}
    - {set_fact: {r_through_operator: ["{{ (nope + 1) | default('d') }}"]}}
    - {set_fact: {r_get_with_undefined: ["{{ {'a': 1}.get('a', nope) }}"]}}
    - {set_fact: {r_vars_default: ["{{ lookup('vars', 'missing', default='d') }}"]}}
    - {set_fact: {r_changed_in_place: ["{% set _ = growing.all.append(2) %}{{ growing }}"]}}
    - {set_fact: {r_of_host: ["{{ hostvars.a.needs_play }}"]}}
    - {set_fact: {r_of_host_default: ["{{ hostvars.a.needs_play | default('d') }}"]}}
    - {set_fact: {r_term_template: ["{{ lookup('file', '{{ folder }}/note.txt') }}"]}}
    - {set_fact: {r_first_found: ["{{ lookup('first_found', ['note.txt'], skip=true) | length > 0 }}"]}}
    - copy:
        dest: "{{ out }}/values.json"
        content: "{{ dict(names | zip(query('vars', *names))) | to_json }}"
      vars: {names: "{{ query('varnames', '^r_') | sort }}"}
