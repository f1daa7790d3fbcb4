- hosts: all
  gather_facts: false
  vars:
    a: 1
    a: 2
  tasks:
    - copy: {dest: "out/r.txt", mode: "0644", content: "x"}
