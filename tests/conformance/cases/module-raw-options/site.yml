- hosts: all
  gather_facts: false
  tasks:
    - raw: echo a >out/a creates=hosts
    - raw: echo b >out/b removes=/nonexistent chdir=out warn=no
    - raw: echo "[$GIVEN]" >out/environment
      environment: {GIVEN: x}
    - raw: "false; echo on >out/stopped"
      args: {executable: /bin/bash -e}
      ignore_errors: true
    - raw: printf 'a\fb\r'
      register: printed
    - script: s.sh creates=host*
    - script: s.sh removes=host*
    - script: s.sh chdir=out
      ignore_errors: true
    - copy:
        dest: out/r.json
        mode: "0644"
        content: |
          {{ printed.stdout_lines | join("|") }}
