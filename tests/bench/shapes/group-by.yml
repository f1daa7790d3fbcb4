# grows: hosts from 1000
- hosts: all
  gather_facts: false
  tasks:
    - group_by: {key: "net_{{ ip.split('.')[2] }}"}
    - debug: {var: group_names}
