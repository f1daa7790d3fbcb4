- hosts: all
  gather_facts: false
  module_defaults:
    docker_login: {username: sample}
  tasks:
    - copy: {dest: "{{ out }}/reached", content: text}
