- hosts: all
  gather_facts: false
  vars: {nobody: ""}
  tasks:
    - copy: {dest: out/delegated, mode: "0644", content: x}
      delegate_to: "{{ nobody }}"
      ignore_errors: true
    - copy: {dest: out/omitted, mode: "0644", content: x}
      delegate_to: "{{ omit }}"
    - copy: {dest: out/ignoring, mode: "0644", content: x}
      ignore_unreachable: "{{ not_set }}"
      ignore_errors: true
