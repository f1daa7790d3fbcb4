- name: included
  ping:
