- hosts: a
  gather_facts: false
  tasks:
    - {shell: printenv WHO, delegate_to: b, register: said}
    - copy: {dest: "out/r.txt", mode: "0644", content: "{{ said.stdout }}"}
