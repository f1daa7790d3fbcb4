- shell: echo "{{ round }} $FROM {{ lookup('file', 'word') }}" >> {{ playbook_dir }}/out/{{ inventory_hostname }}.log
  notify: outer handler
- include_role: {name: own.things.inner}
