- hosts: a
  gather_facts: false
  handlers:
    - block:
        - block:
            - debug:
