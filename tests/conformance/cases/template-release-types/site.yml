- hosts: a
  gather_facts: false
  ignore_errors: true
  vars:
    n: 3
    is_typed: "{{ ansible_version.minor > 18 }}"
    text_list: "[1, 2]"
    sum: "{{ n + 1 }}"
    pair: "{{ (1, 2) }}"
    numbers: "{{ range(3) }}"
    with_omit: [1, "{{ omit }}", {a: "{{ omit }}", b: 2}]
  tasks:
    - {set_fact: {r_sum: ["{{ n + 1 }}"]}}
    - {set_fact: {r_sum_variable: ["{{ sum }}"]}}
    - {set_fact: {r_sum_type: ["{{ sum | type_debug }}"]}}
    - {set_fact: {r_sum_with_newline: ["{{ n + 1 }}\n"]}}
    - {set_fact: {r_text_with_newline: ["{{ 'a' }}\n"]}}
    - {set_fact: {r_sum_after_space: [" {{ n + 1 }}"]}}
    - {set_fact: {r_sum_after_empty: ["{{ '' }}{{ n }}"]}}
    - {set_fact: {r_sum_after_null: ["{{ none }}{{ n }}"]}}
    - {set_fact: {r_null: ["{{ none }}"]}}
    - {set_fact: {r_null_in_text: ["a{{ none }}b"]}}
    - {set_fact: {r_list_text: ["{{ text_list }}"]}}
    - {set_fact: {r_built_list: ["[{{ n }}, 4]"]}}
    - {set_fact: {r_built_bool: ["{% if n %}True{% endif %}"]}}
    - {set_fact: {r_branch: ["{% if n %}{{ [n] }}{% else %}no{% endif %}"]}}
    - {set_fact: {r_no_branch: ["{% if not n %}a{% endif %}"]}}
    - {set_fact: {r_empty_loop: ["{% for x in [] %}a{% endfor %}"]}}
    - {set_fact: {r_one_turn: ["{% for x in [n] %}{{ x }}{% endfor %}"]}}
    - {set_fact: {r_two_turns: ["{% for x in [n, n] %}{{ x }}{% endfor %}"]}}
    - {set_fact: {r_only_comment: ["{# a #}"]}}
    - {set_fact: {r_inline_if: ["{{ 'a' if not n }}"]}}
    - {set_fact: {r_inline_if_in_text: ["x{{ 'a' if not n }}"]}}
    - {set_fact: {r_inline_if_default: ["{{ ('a' if not n) | default('d') }}"]}}
    - {set_fact: {r_inline_if_upper: ["{{ ('a' if not n) | upper }}"]}}
    - {set_fact: {r_no_match: ["{{ 'a' | regex_search('b') }}"]}}
    - {set_fact: {r_tuple: ["{{ (1, (2, 3)) }}"]}}
    - {set_fact: {r_tuple_in_text: ["x {{ (1, 2) }}"]}}
    - {set_fact: {r_tuple_joined: ["{{ 'x ' ~ (1, 2) }}"]}}
    - {set_fact: {r_tuple_type: ["{{ pair | type_debug }}"]}}
    - {set_fact: {r_zipped_in_text: ["x {{ [1] | zip([2]) | list }}"]}}
    - {set_fact: {r_range: ["{{ range(3) }}"]}}
    - {set_fact: {r_range_in_list: ["{{ [range(2)] if is_typed else 0 }}"]}}
    - {set_fact: {r_range_listed: ["{{ range(3) | list }}"]}}
    - {set_fact: {r_range_variable: ["{{ numbers | list }}"]}}
    - {set_fact: {r_range_default: ["{{ range(2) | default([]) }}"]}}
    - {set_fact: {r_range_contains: ["{{ 1 in range(3) }}"]}}
    - {set_fact: {r_omit_inside: ["{{ with_omit if is_typed else 0 }}"]}}
    - {set_fact: {r_omit_length: ["{{ with_omit | length }}"]}}
    - {set_fact: {r_omit_in_text: ["{{ ('a' ~ '') }}{{ omit if is_typed else '' }}"]}}
    - {set_fact: {r_omit_to_json: ["{{ ({'a': omit} | to_json)[:5] }}"]}}
    - {set_fact: {r_macro_value: ["{% macro m() %}{{ [n] }}{% endmacro %}{{ m() | type_debug }}"]}}
    - {set_fact: {r_macro_result: ["{% macro m() %}{{ n }}{% endmacro %}{{ m() }}"]}}
    - {set_fact: {r_macro_empty: ["{% macro m() %}{% endmacro %}{{ [m()] }}"]}}
    - {set_fact: {r_macro_text: ["{% macro m(x) %}<{{ x }}>{% endmacro %}{{ m(1) }}{{ m(2) }}"]}}
    - {set_fact: {r_caller: ["{% macro m() %}<{{ caller() }}>{% endmacro %}{% call m() %}{{ n }}{% endcall %}{{ range(1) | list }}"]}}
    - {set_fact: {r_set_block: ["{% set x %}{{ n }}{% endset %}{{ x is string }}"]}}
    - {set_fact: {r_set_block_list: ["{% set x %}[{{ n }}]{% endset %}{{ x is string }}"]}}
    - {set_fact: {r_set_block_json: ["{% set x %}{{ [n] | to_json }}{% endset %}{{ x is string }}"]}}
    - {set_fact: {r_filter_block: ["{% filter upper %}a{{ n }}{% endfilter %}"]}}
    - {set_fact: {r_recursive: ["{% for x in [[1, [2]], 3] recursive %}{% if x is number %}{{ x }}{% else %}({{ loop(x) }}){% endif %}{% endfor %}"]}}
    - {set_fact: {r_bool_of_null: ["{{ [none | bool] }}"]}}
    - {set_fact: {r_documents_of_null: ["{{ [none | from_yaml_all] }}"]}}
    - {set_fact: {r_undefined_type: ["{{ nope | type_debug }}"]}}
    - {set_fact: {r_lookup_number: ["{{ lookup('template', 'number.j2') }}"]}}
    - {set_fact: {r_lookup_json: ["{{ lookup('template', 'object.j2') }}"]}}
    - {set_fact: {r_lookup_json_unconverted: ["{{ lookup('template', 'object.j2', convert_data=false) }}"]}}
    - {set_fact: {r_lookup_imported: ["{{ lookup('template', 'imports.j2') }}"]}}
    - {set_fact: {r_lookup_nothing: ["{{ lookup('template', 'nothing.j2') }}"]}}
    - {set_fact: {r_url_safe: ["{{ '???>' | b64encode(urlsafe=true) }}"]}}
    - {set_fact: {r_url_safe_back: ["{{ 'Pz8_Pg==' | b64decode(urlsafe=true) }}"]}}
    - {set_fact: {r_extended_escape: ["{{ 'a+(b)|c.' | regex_escape('posix_extended') }}"]}}
    - {set_fact: {r_registered: ["{{ 'open sesame' | register_secret | length }}"]}}
    - {set_fact: {r_masked: ["{{ ('say ' ~ ('hush hush' | register_secret)) | mask_secrets('*') }}"]}}
    - {set_fact: {r_is_filter: ["{{ is_typed and 'mask_secrets' is filter }}"]}}
    - {set_fact: {r_salted: ["{{ 'pw' | password_hash('sha512', 'abcdefgh', rounds=1000) }}"]}}
    - {set_fact: {r_salted_md5: ["{{ 'pw' | password_hash('md5', 'abcdefgh') }}"]}}
    - {set_fact: {r_local_zone: ["{{ '%Y %z' | strftime(0) }}"]}}
    - {set_fact: {r_named_sequence: ["{{ query('sequence', start=1, end=2) }}"]}}
    - {set_fact: {r_private_method: ["{% set d = {} %}{{ d.__setitem__('a', 1) }}{{ d }}"]}}
    - copy:
        dest: "{{ out }}/values.json"
        content: "{{ dict(names | zip(query('vars', *names))) | to_json }}"
      vars: {names: "{{ query('varnames', '^r_') | sort }}"}
