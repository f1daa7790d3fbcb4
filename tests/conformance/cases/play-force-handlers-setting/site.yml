- hosts: a:c
  gather_facts: false
  force_handlers: false
  handlers:
    - {name: mark, copy: {dest: "out/{{ inventory_hostname }}", content: x, mode: "0644"}}
  tasks:
    - {command: "true", notify: mark}
    - {fail: {}, when: inventory_hostname != 'c'}
- hosts: b:c
  gather_facts: false
  handlers:
    - {name: mark, copy: {dest: "out/{{ inventory_hostname }}", content: x, mode: "0644"}}
  tasks:
    - {command: "true", notify: mark}
    - {fail: {}, when: inventory_hostname != 'c'}
