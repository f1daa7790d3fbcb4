# For `scripts/bench names`: one command on each host, and its result kept and read.
- hosts: all
  gather_facts: false
  tasks:
    - command: echo {{ inventory_hostname }}
      register: answer
      changed_when: false
    - set_fact: {heard: "{{ answer.stdout }}"}
    - assert: {that: heard == inventory_hostname, quiet: true}
