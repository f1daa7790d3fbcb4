- hosts: all
  gather_facts: false
  any_errors_fatal: true
  tasks:
    - block:
        - fail:
          when: inventory_hostname == 'a'
      rescue:
        - ping:
    - copy: {dest: "out/first-{{ inventory_hostname }}", mode: "0644", content: "{{ ansible_play_hosts }}."}
- hosts: all
  gather_facts: false
  tasks:
    - copy: {dest: "out/second-{{ inventory_hostname }}", mode: "0644", content: "x"}
