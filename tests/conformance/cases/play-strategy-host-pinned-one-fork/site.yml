- hosts: all
  gather_facts: false
  strategy: host_pinned
  tasks:
    - shell: echo {{ inventory_hostname }} starts >>{{ out }}/log
    - command: test {{ inventory_hostname }} != h2
    - shell: echo {{ inventory_hostname }} ends >>{{ out }}/log
