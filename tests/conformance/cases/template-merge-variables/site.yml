- hosts: h1
  gather_facts: false
  tasks:
    - {debug: {msg: "{{ lookup('community.general.merge_variables', '^clash_') }}"}, ignore_errors: true}
    - {debug: {msg: "{{ lookup('community.general.merge_variables', '^mixed_') }}"}, ignore_errors: true}
    - set_fact:
        seen:
          - "{{ lookup('community.general.merge_variables', '^ports__', initial_value=[0]) }}"
          - "{{ lookup('community.general.merge_variables', 'ports__', pattern_type='prefix', groups=['web']) }}"
          - "{{ lookup('community.general.merge_variables', '_conf', pattern_type='suffix') }}"
          - "{{ lookup('community.general.merge_variables', '^clash_', override='ignore') }}"
          - "{{ query('community.general.merge_variables', '^nothing', '^ports__a') }}"
    - copy: {dest: out/seen.json, mode: "0644", content: "{{ seen | to_json }}"}
