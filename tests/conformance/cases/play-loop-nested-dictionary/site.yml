- hosts: h1
  gather_facts: false
  vars:
    users: {ann: {uid: 1}, bob: {uid: 2}}
    nobody: {}
    folders: [bin, src]
  tasks:
    - file: {path: "{{ out }}/{{ item.0 }}-{{ item.1 }}", state: directory}
      with_nested: ["{{ users }}", "{{ folders }}"]
    - file: {path: "{{ out }}/none-{{ item.1 }}", state: directory}
      with_nested: ["{{ nobody }}", "{{ folders }}"]
    - copy:
        dest: "{{ out }}/rows"
        content: |
          {{ query('together', users, folders + ['lib']) | to_json }}
          {{ query('nested', [users.ann], folders) | to_json }}.
