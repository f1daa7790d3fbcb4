- name: Includes and handlers
  hosts: web
  gather_facts: false
  handlers:
    - name: restart
      ping:
      listen: something changed
  tasks:
    - include_tasks: tasks/part.yml
    - name: on one host
      include_tasks: tasks/part.yml
      when: inventory_hostname == 'b'
    - include_role:
        name: web
    - name: notify
      ping:
      changed_when: true
      notify: something changed
    - meta: flush_handlers
    - name: nothing
      meta: noop
    - name: end one host
      meta: end_host
      when: inventory_hostname == 'a'
    - name: go on
      meta: end_play
      when: false
    - meta: clear_facts
    - meta: clear_host_errors
    - meta: end_play
