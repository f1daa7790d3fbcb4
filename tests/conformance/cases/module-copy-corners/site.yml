- hosts: all
  gather_facts: false
  ignore_errors: true
  tasks:
    - copy: {dest: out/a, content: ""}
    - copy: {dest: out/a, content: "one\n", force: false}
    - copy: {dest: out/a, content: "one\n", mode: "u=rw,g=r,o="}
    - copy: {dest: out/a, content: "two\n"}
    - copy: {dest: out/list, content: [1, "é", {b: null}]}
    - copy: {dest: out/number, content: 12}
    - copy: {dest: out/no/folder, content: x}
    - copy: {dest: out/, content: x}
    - copy: {dest: out/deep/er/, src: files/tree/one, directory_mode: "0700"}
    - copy: {dest: out, src: tree/one}
    - copy: {dest: out/t1, src: tree, mode: "0600", directory_mode: "0750"}
    - copy: {dest: out/t1, src: tree, mode: "0600", directory_mode: "0750"}
    - copy: {dest: out/t2, src: tree/}
    - copy: {dest: out/t3/, src: out/t1/tree/, remote_src: true}
    - copy: {dest: out/t3/, src: out/t1/tree/, remote_src: true}
    - copy: {dest: out/t4, src: out/t1/tree, remote_src: true}
    - copy: {dest: out/b, src: out/a, remote_src: true}
    - copy: {dest: out/c, src: out/a, remote_src: true, mode: preserve}
    - copy: {dest: out/c, src: out/absent, remote_src: true}
    - copy: {dest: out/c, src: absent}
    - copy: {dest: out/v, content: "good\n", validate: "grep -q good %s"}
    - copy: {dest: out/v, content: "bad\n", validate: "grep -q good %s"}
    - copy: {dest: out/v, content: "bad\n", validate: "true"}
    - file: {path: out/l1, src: a, state: link}
    - file: {path: out/l2, src: b, state: link}
    - copy: {dest: out/l1, content: "through\n", follow: true}
    - copy: {dest: out/l2, content: "two\n"}
    - copy: {dest: out/big, content: "{{ 'x' * 70000 }}"}
    - copy: {dest: out/big, content: "{{ 'x' * 70000 }}"}
    - file: {path: out/big, state: absent}
    - copy: {dest: out/marks, content: "\x1efield content\n\x1efield entry\n%s \\n"}
    - lineinfile: {path: out/marks, line: end}
    - copy: {dest: out/would, content: x}
      check_mode: true
    - template: {src: t.j2, dest: out/, newline_sequence: '\r\n', variable_start_string: "[[", variable_end_string: "]]"}
