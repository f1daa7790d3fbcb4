- shell: echo "before" >> {{ playbook_dir }}/out/{{ inventory_hostname }}.log
- meta: end_role
  when: inventory_hostname == 'a'
- shell: echo "after" >> {{ playbook_dir }}/out/{{ inventory_hostname }}.log
