- hosts: all
  gather_facts: false
  tasks:
    - copy: {dest: "out/r.txt", mode: "0644", content: "{{ colour | default('unset') }}"}
