- name: first
  hosts: a
  gather_facts: false
  validate_argspec: true
  vars: {port: 8080}
  tasks:
    - copy: {dest: "{{ out }}/first", content: ""}
- hosts: a
  gather_facts: false
  validate_argspec: false
  tasks:
    - copy: {dest: "{{ out }}/unchecked", content: ""}
- hosts: a
  gather_facts: false
  validate_argspec: strict
  vars: {port: 8080}
  tasks:
    - copy: {dest: "{{ out }}/never", content: ""}
