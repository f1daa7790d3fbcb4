# grows: items from 2000
- hosts: all
  gather_facts: false
  tasks:
    - {debug: {msg: "{{ item }}"}, loop: "{{ range(size) | list }}", register: first}
    - {set_fact: {"v{{ item.item }}": "{{ first.results | length }}"}, loop: "{{ first.results }}"}
