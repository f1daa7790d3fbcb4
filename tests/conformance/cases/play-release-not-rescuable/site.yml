- hosts: a
  gather_facts: false
  tasks:
    - copy: {dest: "{{ out }}/began", content: ""}
    - block:
        - include_role: {name: absent, rescuable: false}
      rescue:
        - copy: {dest: "{{ out }}/rescued", content: ""}
