# grows: hosts from 1000
- hosts: all
  gather_facts: false
  tasks:
    - block: [{fail: {}, when: ip.endswith('1')}]
      rescue: [{debug: {var: ansible_failed_result.msg}}]
    - debug: {msg: "{{ ansible_play_hosts | length }}"}
