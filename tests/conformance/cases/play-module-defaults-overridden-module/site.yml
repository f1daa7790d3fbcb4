- hosts: all
  gather_facts: false
  module_defaults:
    file: {mode: "0700"}
  tasks:
    - ansible.builtin.file: {path: "{{ out }}/built-in", state: directory}
