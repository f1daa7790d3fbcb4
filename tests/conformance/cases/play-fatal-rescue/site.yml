- hosts: all
  gather_facts: false
  serial: [1, "50%"]
  order: reverse_sorted
  handlers:
    - name: first
      shell: echo "first" >> {{ playbook_dir }}/out/{{ inventory_hostname }}.log
    - name: second
      shell: echo "second" >> {{ playbook_dir }}/out/{{ inventory_hostname }}.log
      notify: first
    - name: never
      shell: echo "never" >> {{ playbook_dir }}/out/{{ inventory_hostname }}.log
  tasks:
    - {command: "true", notify: second, changed_when: "item == 1", loop: [1, 2]}
    - {command: "false", notify: never, ignore_errors: true}
    - {set_fact: {total: "{{ (total | default(0) | int) + item }}"}, loop: [1, 2, 3], loop_control: {break_when: item == 2}}
    - {set_fact: {by: "{{ inventory_hostname }}"}, delegate_to: a, delegate_facts: true, run_once: true}
    - {debug: {msg: "{{ item }}"}, loop: "{{ absent }}", when: absent is defined}
    - {command: "false", retries: 2, delay: 0, ignore_errors: true, register: tried}
    - shell: echo "{{ ansible_play_batch }} {{ total }} {{ hostvars.a.by }} {{ tried.attempts }}" >> {{ playbook_dir }}/out/{{ inventory_hostname }}.log
  post_tasks:
    - shell: echo "post" >> {{ playbook_dir }}/out/{{ inventory_hostname }}.log
- hosts: a,b
  gather_facts: false
  any_errors_fatal: true
  tasks:
    - block:
        - {fail: {}, when: inventory_hostname == 'a'}
        - shell: echo "not reached" >> {{ playbook_dir }}/out/{{ inventory_hostname }}.log
      rescue:
        - shell: echo "rescued" >> {{ playbook_dir }}/out/{{ inventory_hostname }}.log
      always:
        - shell: echo "always" >> {{ playbook_dir }}/out/{{ inventory_hostname }}.log
    - shell: echo "goes on" >> {{ playbook_dir }}/out/{{ inventory_hostname }}.log
