- hosts: a
  gather_facts: false
  user: a
  remote_user: b
