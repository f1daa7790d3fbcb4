# grows: items from 200
- hosts: all
  gather_facts: false
  tasks:
    - include_role: {name: outer}
      loop: "{{ range(size) | list }}"
