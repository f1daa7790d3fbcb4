- hosts: all
  gather_facts: false
  vars:
    data: {port: 80, hosts: [a, b]}
    in_variable: "{{ data | to_json }}\n"
  tasks:
    - copy: {dest: "{{ out }}/quoted", content: "{{ data | to_nice_json(indent=2) }}\n"}
    - copy:
        dest: "{{ out }}/block"
        content: |
          {{ data | to_json }}
    - copy: {dest: "{{ out }}/none", content: "{{ data | to_json }}"}
    - copy: {dest: "{{ out }}/string", content: "{{ data.port | string }}\n"}
    - copy: {dest: "{{ out }}/yaml", content: "{{ data | to_nice_yaml }}\n"}
    - copy: {dest: "{{ out }}/pprint", content: "{{ data | pprint }}\n"}
    - copy: {dest: "{{ out }}/lookup", content: "{{ lookup('template', 'data.j2', convert_data=false) }}\n"}
    - copy: {dest: "{{ out }}/variable", content: "{{ in_variable }}"}
    - copy: {dest: "{{ out }}/within-text", content: "<{{ in_variable }}>"}
    - copy: {dest: "{{ out }}/captured", content: "{% set text %}{{ data | to_nice_json }}{% endset %}{{ text }}\n"}
    - set_fact:
        fact: |
          {{ data | to_json }}
    - copy: {dest: "{{ out }}/fact", content: "<{{ fact }}>"}
