- hosts: all
  gather_facts: false
  tasks:
    - block:
        - {fail: {}, run_once: true}
        - shell: echo "not reached" >> {{ playbook_dir }}/out/{{ inventory_hostname }}.log
      rescue:
        - shell: echo "rescued from run_once" >> {{ playbook_dir }}/out/{{ inventory_hostname }}.log
    - block:
        - block:
            - {name: inner, command: "false", when: inventory_hostname == 'a'}
          always:
            - shell: echo "inner always" >> {{ playbook_dir }}/out/{{ inventory_hostname }}.log
        - shell: echo "after inner" >> {{ playbook_dir }}/out/{{ inventory_hostname }}.log
      rescue:
        - shell: echo "outer rescue {{ ansible_failed_task.name }} {{ ansible_failed_result.rc }}" >> {{ playbook_dir }}/out/{{ inventory_hostname }}.log
    - block:
        - include_tasks: absent.yml
          when: inventory_hostname == 'b'
      rescue:
        - shell: echo "include rescued" >> {{ playbook_dir }}/out/{{ inventory_hostname }}.log
    - {fail: {}, when: inventory_hostname == 'c'}
    - shell: echo "{{ ansible_play_hosts }} {{ ansible_play_batch }} {{ ansible_play_hosts_all }}" >> {{ playbook_dir }}/out/{{ inventory_hostname }}.log
- hosts: all
  gather_facts: false
  tasks:
    - shell: echo "second {{ ansible_play_hosts }}" >> {{ playbook_dir }}/out/{{ inventory_hostname }}.log
    - meta: clear_host_errors
    - shell: echo "cleared" >> {{ playbook_dir }}/out/{{ inventory_hostname }}.log
- hosts: all
  gather_facts: false
  force_handlers: true
  handlers:
    - name: h
      shell: echo "forced" >> {{ playbook_dir }}/out/{{ inventory_hostname }}.log
  tasks:
    - {command: "true", notify: h}
    - {fail: {}, when: inventory_hostname == 'a'}
