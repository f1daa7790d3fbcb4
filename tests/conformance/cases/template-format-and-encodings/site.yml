- hosts: a
  gather_facts: false
  ignore_errors: true
  vars:
    candidates: ["{{ not_there }}.txt", present.txt]
    word: plain
  tasks:
    - {set_fact: {r_repr: ["{{ 'is %r, %s%%, %6r|%-6r|' | format('a', 'b', 1, none) }}"]}}
    - {set_fact: {r_repr_of_list: ["{{ 'is %r' % ([1, 'a'],) }}"]}}
    - {set_fact: {r_repr_by_key: ["{{ 'is %(k)r and %(k)s' | format(k='v') }}"]}}
    - {set_fact: {r_repr_too_few: ["{{ 'is %r %r' | format(1) }}"]}}
    - {set_fact: {r_repr_undefined: ["{{ 'is %r' | format(not_there) }}"]}}
    - {set_fact: {r_text_undefined: ["{{ 'is %s' | format(not_there) }}"]}}
    - {set_fact: {r_ini_latin1: ["{{ lookup('ini', 'word section=s file=latin.ini encoding=iso8859-1') }}"]}}
    - {set_fact: {r_ini_latin9: ["{{ lookup('ini', 'word', section='s', file='latin.ini', encoding='iso-8859-15') }}"]}}
    - {set_fact: {r_csv_latin1: ["{{ lookup('csvfile', 'k', file='latin.csv', delimiter=',', encoding='latin-1') }}"]}}
    - {set_fact: {r_found_in_variable: ["{{ lookup('first_found', candidates) | basename }}"]}}
    - {set_fact: {r_found_in_list: ["{{ lookup('first_found', [not_there, 'present.txt']) | basename }}"]}}
    - {set_fact: {r_found_by_loop: ["{{ item | basename }}"]}, with_first_found: ["{{ not_there }}.txt", present.txt]}
    - {set_fact: {r_after_lookup: true}, when: ["lookup('file', 'present.txt') == 'x'", "(word ~ '') | type_debug == 'str'"]}
    - copy:
        dest: "{{ out }}/values.json"
        content: "{{ dict(names | zip(query('vars', *names))) | to_json }}"
      vars: {names: "{{ query('varnames', '^r_') | sort }}"}
