# grows: hosts from 1000
- hosts: all
  gather_facts: false
  tasks:
    - set_fact: {peers: "{{ groups.all }}"}
    - debug: {msg: "{{ peers[0] }}"}
