- hosts: all
  gather_facts: false
  ignore_errors: true
  tasks:
    - file: {path: out/a/b/c, state: directory, mode: "u=rwx,g=rxs,o="}
    - file: {path: out/a/b/c, state: directory, mode: "0750"}
    - file: {path: out/t, state: touch, mode: 0640, modification_time: "202001020304.05", access_time: preserve}
    - file: {path: out/t, modification_time: "202001020304.05"}
    - file: {path: out/t, state: directory}
    - file: {path: out/none, state: file}
    - file: {path: out/none}
    - file: {path: out/l, src: missing, state: link}
    - file: {path: out/l, src: missing, state: link, force: true}
    - file: {path: out/l, src: t, state: link, mode: "0600"}
    - file: {path: out/l, mode: "0644"}
    - file: {path: out/t, src: a, state: link}
    - file: {path: out/a, src: t, state: link}
    - file: {path: out/a, src: t, state: link, force: true}
    - file: {path: out/dl, src: a, state: link}
    - file: {path: out/dl, src: a/b, state: link}
    - file: {path: out/dl, state: directory, mode: "0711"}
    - file: {path: out/h, src: out/t, state: hard}
    - file: {path: out/h, src: out/t, state: hard}
    - copy: {dest: out/other, content: x}
    - file: {path: out/other, src: out/t, state: hard}
    - file: {path: out/other, src: out/t, state: hard, force: true}
    - file: {path: out/t, src: a, state: file}
    - file: {path: out/t, recurse: true, state: file}
    - file: {path: out/t, owner: no-such-user}
    - file: {path: out/t, mode: nonsense}
    - file: {path: "out/it's a $dir; `x`", state: directory}
    - file: {path: out/dl, state: absent}
    - file: {path: out/gone, state: absent}
    - file: {path: out/x/y, state: touch}
    - file: {path: out/slash/, state: directory}
    - file: {path: out/a, mode: "go-rx", recurse: true}
    - file: {path: out/new, state: directory}
      check_mode: true
    - file: {path: out/t, state: directory, colour: red}
