- hosts: a
  gather_facts: false
  tasks:
    - lineinfile: {path: "{{ out }}/seen", create: true, line: "{{ ansible_facts.colour.name }} {{ ansible_facts.runs | default(0) }}"}
    - set_fact: {runs: 1, cacheable: true}
