- hosts: all
  gather_facts: false
  collections: [acme.site]
  vars: {ansible_python_interpreter: "{{ ansible_playbook_python }}"}
  tasks:
    - {probe: {word: short}, register: short}
    - {acme.site.probe: {word: full}, register: full}
    - {debug: {msg: "{{ 'a' | acme.site.nothing }}"}, register: unknown, ignore_errors: true}
    - set_fact:
        seen:
          - "{{ ['a', 'long'] | select('acme.site.short') | map('acme.site.tag') | list }}"
          - "{{ 'b' | acme.site.old_tag }}"
          - "{{ query('acme.site.twice', 'c') }}"
          - "{{ [short.said, full.said, full.through, unknown is failed] }}"
    - copy: {dest: out/seen.json, mode: "0644", content: "{{ seen | to_json }}"}
