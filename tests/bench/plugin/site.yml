# 10,000 calls of a Python filter: 100 for each of 100 items with --tags loop, all in one `map` with --tags map,
# and all in one `for` with --tags for.
- hosts: all
  gather_facts: false
  vars:
    ports: {web: 80, db: 5432}
  tasks:
    - set_fact:
        total: "{{ total | default(0) | int + range(100) | map('shifted', ports) | map(attribute='db') | sum }}"
      loop: "{{ range(100) | list }}"
      tags: loop
    - set_fact:
        total: "{{ range(10000) | map('shifted', ports) | map(attribute='db') | sum }}"
      tags: map
    - set_fact:
        total: "{% for number in range(10000) %}{{ (number | shifted(ports)).db }} {% endfor %}"
      tags: for
    - debug:
        msg: "total {{ total | string | hash }}"
      tags: always
