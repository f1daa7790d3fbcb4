- hosts: all
  gather_facts: false
  tasks:
    - {fail: {}, when: inventory_hostname != 'b'}
