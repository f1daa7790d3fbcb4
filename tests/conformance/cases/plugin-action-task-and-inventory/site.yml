- hosts: h1
  gather_facts: false
  vars:
    settings: {port: 1}
  tasks:
    - name: on {{ inventory_hostname }}
      probe: {what: task}
      vars: {own: 7}
      tags: [b, a]
      register: task
      ignore_errors: true
      run_once: true
      notify: unused
    - {probe: {what: edit}, register: edit}
    - probe: {what: export}
    - {probe: {what: export}, register: export}
    - probe: {what: host}
    - probe: {what: group}
    - set_fact: {late_fact: kept}
    - copy:
        dest: out/seen.json
        content: >-
          {{ [task.seen, edit.seen, export.seen, groups.late, hostvars.new.n, groups.outer, members, children]
          | to_json }}
  handlers:
    - {name: unused, debug: {}}
