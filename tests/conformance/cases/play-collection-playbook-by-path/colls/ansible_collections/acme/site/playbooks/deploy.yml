- hosts: all
  gather_facts: false
  tasks:
    - {greet: {}, register: said}
    - include_role: {name: web}
