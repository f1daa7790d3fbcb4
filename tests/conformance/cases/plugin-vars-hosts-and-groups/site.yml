- hosts: all
  gather_facts: false
  tasks:
    - copy: {dest: out/seen.json, mode: "0644", content: "{{ [shade, tone, own_name, from_inventory, in_all, in_web] | to_json }}"}
