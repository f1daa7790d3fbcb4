- hosts: a:b
  gather_facts: false
  any_errors_fatal: true
  tasks:
    - {fail: {}, when: inventory_hostname == 'a', ignore_errors: "{{ ansible_check_mode }}"}
    - copy: {dest: "out/first-{{ inventory_hostname }}", mode: "0644", content: "x"}
- hosts: b:c
  gather_facts: false
  any_errors_fatal: "{{ fatal | default(false) }}"
  tasks:
    - {fail: {}, when: inventory_hostname == 'b'}
    - copy: {dest: "out/second-{{ inventory_hostname }}", mode: "0644", content: "x"}
