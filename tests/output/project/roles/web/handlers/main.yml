- name: reload
  ping:
