- hosts: a
  gather_facts: false
  tasks:
    - block:
        - include_role: {name: r, tasks_from: absent}
      rescue:
        - copy: {dest: "{{ out }}/rescued", content: ""}
