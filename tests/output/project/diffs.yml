- hosts: a
  gather_facts: false
  tasks:
    - name: a new file
      copy:
        content: "one\ntwo\n"
        dest: "{{ playbook_dir }}/out/file"
      check_mode: false
    - name: a changed line
      lineinfile:
        path: "{{ playbook_dir }}/out/file"
        regexp: two
        line: three
    - name: in a loop
      lineinfile:
        path: "{{ playbook_dir }}/out/file"
        line: "{{ item }}"
      loop: [four]
    - name: always checked
      ping:
      check_mode: true
