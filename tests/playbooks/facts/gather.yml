# Saves the host's facts as JSON, in the file that `fetched` names.
- hosts: target
  gather_facts: false
  vars: {ansible_python_interpreter: "{{ python | default('auto_silent') }}"}
  tasks:
    - setup: {gather_subset: "{{ subset | default('all') }}", filter: "{{ only | default(omit) }}", gather_timeout: 3}
      register: gathered
    - copy: {content: "{{ gathered.ansible_facts | to_json }}", dest: "{{ fetched }}"}
      delegate_to: localhost
      vars:
        ansible_become: false
        ansible_connection: local
        ansible_python_interpreter: "{{ ansible_playbook_python }}"
