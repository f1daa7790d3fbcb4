- hosts: web
  gather_facts: false
  any_errors_fatal: true
  tasks:
    - fail:
        msg: fatal
      when: inventory_hostname == 'a'
    - ping:
