- hosts: one.example.com
  gather_facts: false
  tasks:
    - template: {src: values.json.j2, dest: "{{ playbook_dir }}/out/values.json"}
    - include_tasks: try.yml
      loop: "{{ query('varnames', '^bad_') }}"
    - copy:
        content: "{{ failures | to_json }}"
        dest: "{{ playbook_dir }}/out/failed.json"
