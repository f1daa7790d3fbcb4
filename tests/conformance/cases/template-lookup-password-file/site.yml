- hosts: all
  gather_facts: false
  vars:
    salt: abcdefghijklmnopqrstuu
  tasks:
    - copy: {dest: "{{ out }}/{{ item.key }}", content: "{{ item.value }}\n", mode: "0600"}
      loop: "{{ stored | dict2items }}"
      vars:
        stored:
          plain: sample-word
          salted: sample-word salt={{ salt }}
          given: sample-word salt={{ salt }}
          old: sample-word salt={{ salt }} ident=2a
    - copy:
        dest: "{{ out }}/results"
        content: |
          {{ lookup('password', out ~ '/plain encrypt=') }}
          {{ lookup('password', out ~ '/plain', encrypt='') }}
          {{ lookup('password', out ~ '/salted encrypt=bcrypt') }}
          {{ lookup('password', out ~ '/given encrypt=bcrypt ident=2y') }}
          {{ lookup('password', out ~ '/old encrypt=bcrypt') }}
          {{ lookup('password', out ~ '/old encrypt=bcrypt ident=') }}
          {{ lookup('password', out ~ '/new encrypt=bcrypt ident=2a')[:4] }}
          {{ lookup('password', out ~ '/new encrypt=bcrypt')[:4] }}
    - file: {path: "{{ out }}/new", state: absent}
    - debug: {msg: "{{ lookup('password', out ~ '/old encrypt=bcrypt ident=2b') }}"}
      ignore_errors: true
