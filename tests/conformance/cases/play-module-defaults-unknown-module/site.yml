- hosts: all
  gather_facts: false
  module_defaults:
    coppy: {mode: "0600"}
  tasks:
    - copy: {dest: "{{ playbook_dir }}/out/key", content: private}
