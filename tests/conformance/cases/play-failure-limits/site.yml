- hosts: all
  gather_facts: false
  serial: 1
  max_fail_percentage: 0
  force_handlers: true
  handlers:
    - name: restart
      shell: echo "handled" >> {{ playbook_dir }}/out/{{ inventory_hostname }}.log
  tasks:
    - block:
        - {command: "true", notify: restart}
        - {fail: {}, when: inventory_hostname == 'b'}
      always:
        - shell: echo "always" >> {{ playbook_dir }}/out/{{ inventory_hostname }}.log
    - shell: echo "after" >> {{ playbook_dir }}/out/{{ inventory_hostname }}.log
