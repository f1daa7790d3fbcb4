- hosts: a
  gather_facts: false
  vars: {ansible_managed: mine}
  tasks:
    - template: {src: "{{ item }}.j2", dest: "{{ out }}/{{ item }}"}
      loop: [managed, number, nothing, pair]
    - copy: {dest: "{{ out }}/version", content: "{{ ansible_version.major }} {{ ansible_version.minor }}"}
