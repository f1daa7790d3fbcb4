- hosts: all
  gather_facts: false
  tasks:
    - template: {src: main.j2, dest: "{{ out }}/main"}
