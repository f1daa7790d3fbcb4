- hosts: a
  gather_facts: false
  handlers:
    - {name: h, include_role: {name: r}}
