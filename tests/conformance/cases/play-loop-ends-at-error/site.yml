- hosts: all
  gather_facts: false
  tasks:
    - copy: {dest: "out/{{ item.name }}", mode: "0644", content: x}
      loop: [{name: first}, {}, {name: third}]
      register: copied
      ignore_errors: true
    - set_fact: {last: "{{ item.n }}"}
      when: item.n > 0
      loop: [{n: 1}, {}, {n: 3}]
      ignore_errors: true
    - copy: {dest: "out/r.txt", mode: "0644", content: "{{ copied.failed }} {{ copied.results is defined }} {{ last | default('unset') }}"}
