- hosts: a
  gather_facts: false
  tasks:
    - import_role: {name: r, tasks_from: ../../../other.yml}
