- hosts: all
  gather_facts: false
  tasks:
    - lineinfile: {path: out/a, line: x, create: true}
      register: quiet
    - lineinfile: {path: out/a, line: y, mode: "0600"}
      diff: true
      register: line
    - blockinfile: {path: out/a, block: z}
      diff: true
      register: block
    - replace: {path: out/a, regexp: z, replace: w}
      diff: true
      register: replaced
    - replace: {path: out/a, regexp: w, replace: z}
      register: replaced_quietly
    - community.general.ini_file: {path: out/i, section: s, option: o, value: v}
      diff: true
      register: ini
    - copy: {dest: out/c, content: one}
      register: copied_quietly
    - copy: {dest: out/c, content: two}
      diff: true
      register: copied
    - copy: {dest: out/c, content: two, mode: "0600"}
      register: copied_again
    - file: {path: out/d, state: directory, mode: "0700"}
      register: folder
    - file: {path: out/c, state: absent}
      register: removed
    - file: {path: out/c, state: absent}
      register: absent
    - copy:
        dest: out/r.txt
        mode: "0644"
        content: |
          {% for r in [quiet, line, block, replaced, replaced_quietly, ini, copied_quietly, copied, copied_again, folder, removed, absent] %}
          {{ r.diff | default('none') | to_json(sort_keys=true) }}
          {% endfor %}
