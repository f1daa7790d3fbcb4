- hosts: a:gone
  gather_facts: false
  tasks:
    - name: ignored
      ping:
      ignore_unreachable: true
    - name: lost
      ping:
