- hosts: all
  gather_facts: false
  tasks:
    - shell: mkdir -p files/empty files/flat files/deep/sub out/there/deep; echo a >files/flat/a; echo b | tee files/deep/b >files/deep/sub/b
    - copy: {src: empty, dest: out/none}
    - copy: {src: deep, dest: out/there, directory_mode: "0700"}
    - copy: {src: deep, dest: out/new, directory_mode: "0750", mode: "0600"}
    - copy: {src: flat/, dest: out/one}
      register: one
    - copy:
        dest: out/r.json
        mode: "0644"
        content: |
          {{ one.dest }} {{ one.size }}
