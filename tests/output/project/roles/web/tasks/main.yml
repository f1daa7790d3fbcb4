- name: in a role
  ping:
  changed_when: true
  notify: reload
