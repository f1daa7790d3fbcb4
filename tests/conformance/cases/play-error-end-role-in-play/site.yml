- hosts: a
  gather_facts: false
  tasks:
    - {meta: end_role, when: false}
