- hosts: all
  gather_facts: false
  tasks:
    - import_tasks: inner.yml
      changed_when: false
      register: r
      retries: 2
      delay: 0
    - import_tasks: failing.yml
      failed_when: false
      ignore_errors: true
    - copy: {dest: "out/r.txt", mode: "0644", content: "{{ r is defined }}"}
