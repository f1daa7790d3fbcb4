- hosts: a
  gather_facts: false
  roles: [web]
  tasks:
    - debug:
      changed_when: true
      notify: "web : restart"
    - set_fact: {seen: "{{ ansible_delegated_vars.b.colour }}"}
      delegate_to: b
    - copy: {dest: "{{ out }}/delegated", content: "{{ seen }} {{ ansible_delegated_vars is defined }}"}
