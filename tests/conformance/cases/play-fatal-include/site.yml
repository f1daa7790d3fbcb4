- hosts: all
  gather_facts: false
  any_errors_fatal: true
  tasks:
    - shell: echo "before" >> {{ playbook_dir }}/out/{{ inventory_hostname }}.log
    - include_tasks: "{{ inventory_hostname }}.yml"
    - shell: echo "after" >> {{ playbook_dir }}/out/{{ inventory_hostname }}.log
