# grows: items from 1000
- hosts: all
  gather_facts: false
  tasks:
    - add_host: {name: "new{{ item }}", groups: "added,net{{ item // 10 }}", number: "{{ item }}"}
      loop: "{{ range(size) | list }}"
- hosts: added
  gather_facts: false
  tasks:
    - debug: {var: number}
