- hosts: all
  gather_facts: false
  tasks:
    - include_role: {name: one}
    - copy:
        dest: out/seen.txt
        mode: "0644"
        content: "{{ of_one | b64encode }} {{ lookup('config', 'DEFAULT_PRIVATE_ROLE_VARS') }}"
