# grows: hosts from 1000
- hosts: all
  gather_facts: false
  serial: 2
  tasks:
    - debug: {msg: "{{ ansible_play_batch }} of {{ ansible_play_hosts_all | length }}"}
