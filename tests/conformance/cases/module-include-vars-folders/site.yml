- hosts: all
  gather_facts: false
  tasks:
    - include_vars: {dir: conf, ignore_files: "skip.yml other.yml"}
    - include_role: {name: web}
    - copy: {dest: "out/r.txt", mode: "0644", content: "{{ place }} {{ last }} {{ skipped is defined }} {{ of_role }}"}
