# On ten hosts it prints 100 MB.
- hosts: all
  gather_facts: false
  tasks:
    - name: Print
      debug:
        msg: "{{ ('line ' ~ item ~ ' ') * 100 }}"
      loop: "{{ range(10000, 19000) | list }}"
