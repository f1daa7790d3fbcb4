- hosts: web
  gather_facts: false
  tasks:
    - name: for each item
      include_tasks: tasks/part.yml
      loop: [one, two]
