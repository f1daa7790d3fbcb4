- hosts: a
  gather_facts: false
  ignore_errors: true
  vars:
    mixed: [a, A, [1], [1]]
    rows: [{k: a, parts: {of: [1, 2]}}, {k: b, parts: null}]
  tasks:
    - {set_fact: {r_unique_with_lists: ["{{ mixed | unique }}"]}}
    - {set_fact: {r_unique_ignoring_case: ["{{ mixed | unique(case_sensitive=false) }}"]}}
    - {set_fact: {r_pairs_encoded: ["{{ [['a b', 1], ['c', 'd/e']] | urlencode }}"]}}
    - {set_fact: {r_shuffled_number: ["{{ [7 | shuffle] }}"]}}
    - {set_fact: {r_random_list_step: ["{{ [1] | random(step=2) }}"]}}
    - {set_fact: {r_joined_boolean: ["{{ true | path_join }}"]}}
    - {set_fact: {r_rekey_bad_option: ["{{ rows | rekey_on_member('k', duplicates='keep') }}"]}}
    - {set_fact: {r_rekey_text: ["{{ '' | rekey_on_member('k') }}"]}}
    - {set_fact: {r_items_of_text: ["{{ '' | items2dict }}"]}}
    - {set_fact: {r_strict_and_type: ["{{ '1.0' is version('1.0', strict=true, version_type='loose') }}"]}}
    - {set_fact: {r_subelements_past_null: ["{{ query('subelements', rows, 'parts.of', {'skip_missing': true}) }}"]}}
    - {set_fact: {r_subelements_extra: ["{{ query('subelements', rows[:1], 'parts.of', {}, 4) }}"]}}
    - {set_fact: {r_sequence_unknown: ["{{ query('sequence', 'end=2 step=1') }}"]}}
    - {set_fact: {r_sequence_format: ["{{ query('sequence', 'end=2 format=x') }}"]}}
    - {set_fact: {r_ini_twice: ["{{ lookup('ini', 'a', file='twice.ini', section='s') }}"]}}
    - {set_fact: {r_ini_bare: ["{{ lookup('ini', 'a', file='bare.ini', section='s') }}"]}}
    - {set_fact: {r_ini_bare_allowed: ["{{ lookup('ini', 'a', file='bare.ini', section='s', allow_no_value=true) }}"]}}
    - {set_fact: {r_ini_unknown_option: ["{{ lookup('ini', 'a file=bare.ini colour=red') }}"]}}
    - {set_fact: {r_csv_without_key: ["{{ lookup('csvfile', file='table.csv', delimiter=',') }}"]}}
    - {set_fact: {r_csv_unknown_option: ["{{ lookup('csvfile', 'a file=table.csv delimiter=, colour=red') }}"]}}
    - {set_fact: {r_setting_skipped: ["{{ query('config', 'NO_SUCH_SETTING', on_missing='skip') }}"]}}
    - {set_fact: {r_setting_missing: ["{{ query('config', 'NO_SUCH_SETTING') }}"]}}
    - {set_fact: {r_variable_by_number: ["{{ lookup('vars', 1, default='d') }}"]}}
    - copy:
        dest: "{{ out }}/values.json"
        content: "{{ dict(names | zip(query('vars', *names))) | to_json }}"
      vars: {names: "{{ query('varnames', '^r_') | sort }}"}
