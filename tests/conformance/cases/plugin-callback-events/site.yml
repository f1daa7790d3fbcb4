- name: first
  hosts: all
  gather_facts: false
  tasks:
    - {name: echo, command: echo said, notify: after}
    - {name: hidden, command: echo secret, no_log: true}
    - {name: never, debug: {}, when: false}
    - {name: several, debug: {var: item}, loop: [a, b]}
  handlers:
    - {name: after, debug: {}}
