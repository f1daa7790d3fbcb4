# grows: hosts from 1000
- hosts: all
  gather_facts: false
  strategy: free
  tasks:
    - set_fact: {peers: "{{ ansible_play_hosts | length }}"}
    - {debug: {var: peers}, changed_when: true, notify: note}
  handlers:
    - {name: note, debug: {}}
