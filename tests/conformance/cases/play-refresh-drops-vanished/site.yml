- hosts: all
  gather_facts: false
  tasks:
    - group_by: {key: seen, parents: outer}
    - add_host: {name: late, groups: seen, colour: red, ansible_connection: local}
    - copy: {dest: hosts, content: "a\n[all:vars]\nansible_connection=local\n", mode: "0644"}
      run_once: true
    - meta: refresh_inventory
- hosts: outer
  gather_facts: false
  tasks:
    - copy: {dest: "out/{{ inventory_hostname }}", mode: "0644", content: "{{ colour | default('none') }} {{ groups.seen }}"}
