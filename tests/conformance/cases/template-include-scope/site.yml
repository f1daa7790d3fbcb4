- hosts: all
  gather_facts: false
  tasks:
    - template: {src: "{{ item }}.j2", dest: "{{ out }}/{{ item }}"}
      loop: [main, call]
