- hosts: all
  gather_facts: false
  tasks:
    - {template: {src: "{{ item }}.j2", dest: "out/{{ item }}.txt", mode: "0644"}, loop: [base, child]}
