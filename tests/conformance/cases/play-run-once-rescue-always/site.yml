- hosts: all
  gather_facts: false
  tasks:
    - {add_host: {name: late, groups: more}, register: added}
    - copy: {dest: "out/added-{{ inventory_hostname }}", mode: "0644", content: "{{ added is defined }}."}
    - block:
        - {fail: {}, run_once: true}
      rescue:
        - copy: {dest: "out/rescue-{{ inventory_hostname }}", mode: "0644", content: "x"}
      always:
        - copy: {dest: "out/always-{{ inventory_hostname }}", mode: "0644", content: "x"}
    - copy: {dest: "out/after-{{ inventory_hostname }}", mode: "0644", content: "{{ added is defined }}."}
