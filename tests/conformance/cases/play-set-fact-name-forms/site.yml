- hosts: all
  gather_facts: false
  vars: {kind: web}
  tasks:
    - set_fact: "{{ kind }}_on=yes size_{{ kind }}='a b'"
    - copy: {dest: "out/r.txt", mode: "0644", content: "{{ web_on }} {{ size_web }}"}
