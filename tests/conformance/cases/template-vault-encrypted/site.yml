- hosts: all
  gather_facts: false
  tasks:
    - file: {path: out, state: directory, mode: "0755"}
    - copy:
        dest: out/result
        mode: "0644"
        content: >-
          sealed: {{ sealed is vault_encrypted }},
          equal: {{ sealed == plain }},
          plain: {{ plain is vault_encrypted }},
          nested: {{ nested.inner is vault_encrypted }},
          number: {{ 7 is vault_encrypted }}
