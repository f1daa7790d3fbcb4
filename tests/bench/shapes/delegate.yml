# grows: hosts from 1000
- hosts: all
  gather_facts: false
  tasks:
    - debug: {msg: "{{ ansible_user | default(ip) }}"}
      delegate_to: "{{ groups.all[0] }}"
