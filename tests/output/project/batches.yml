- name: One at a time
  hosts: web
  serial: 1
  gather_facts: false
  tasks:
    - name: on {{ inventory_hostname }}
      ping:
- name: Nobody
  hosts: web:&lost
  tasks:
    - ping:
- name: Free
  hosts: a
  strategy: free
  gather_facts: false
  tasks:
    - name: first
      ping:
    - name: second
      ping:
      when: false
- name: Too many failures
  hosts: web
  gather_facts: false
  max_fail_percentage: 10
  tasks:
    - fail:
        msg: too many
      when: inventory_hostname == 'a'
    - ping:
