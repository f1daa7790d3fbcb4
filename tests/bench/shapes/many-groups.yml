# grows: hosts from 1000
- hosts: all
  gather_facts: false
  tasks:
    - debug: {msg: "{{ groups[group_names[0]] }}"}
      when: inventory_hostname in groups.all
