- hosts: all
  gather_facts: false
  vars:
    written: a
    nested: {list: [a]}
    computed: "{{ written }}b"
    passed: "{{ written }}"
    never: !unsafe a
  tasks:
    - {command: echo a, register: said}
    - set_fact: {fact: a}
    - set_fact: pair=a
    - copy:
        dest: "out/{{ item }}.txt"
        mode: "0644"
        content: |
          written {{ written | type_debug }} {{ nested.list[0] | type_debug }} {{ nested.list | first | type_debug }}
          computed {{ computed | type_debug }} {{ passed | type_debug }} {{ written | upper | type_debug }}
          literal {{ 'a' | type_debug }} {{ written | to_json | type_debug }} {{ from_ini | type_debug }}
          facts {{ fact | type_debug }} {{ pair | type_debug }} {{ item | type_debug }}
          unsafe {{ never | type_debug }} {{ said.stdout | type_debug }} {{ said.stdout_lines[0] | type_debug }}
          afterwards {{ written | type_debug }} {{ computed | type_debug }}
          lookup {{ lookup('env', 'HOME') | type_debug }}
      loop: [r]
