- hosts: all
  gather_facts: false
  handlers:
    - {name: mark, copy: {dest: out/notified, content: x, mode: "0644"}}
  tasks:
    - command: "{{ item }}"
      loop: ["true", "false"]
      register: r
      until: r.rc == 0
      retries: 1
      delay: 0
      failed_when: false
      notify: mark
    - command: "false"
      register: s
      until: s.rc == 0
      retries: 1
      delay: 0
      failed_when: s.rc == 1
      ignore_errors: true
    - copy: {dest: "out/r.txt", mode: "0644", content: "{{ r.failed }} {{ r.msg }} {{ r.results | map(attribute='failed') | list }} {{ s.failed }}"}
