- hosts: all
  gather_facts: false
  tasks:
    - copy: {dest: "out/{{ item }}", content: "café\nanchor\nline\nlast\n"}
      loop: [word, dot, high, case, empty, first, after, block, target, strict]
    - lineinfile: {path: out/word, regexp: '^\w+$', state: absent}
    - lineinfile: {path: out/dot, regexp: '^caf(..)$', line: 'th\1', backrefs: true}
    - lineinfile: {path: out/high, regexp: '[\xc3]\xa9', line: gone}
    - lineinfile: {path: out/case, regexp: '(?i)CAFÉ', line: added}
    - lineinfile: {path: out/empty, insertbefore: "", line: added}
    - lineinfile: {path: out/first, insertbefore: anchor, line: line, firstmatch: true}
    - lineinfile: {path: out/after, insertafter: anchor, line: line, firstmatch: true}
    - blockinfile: {path: out/block, insertafter: '^caf\w$', block: x, marker_begin: 'a\\b'}
    - copy: {dest: out/returns, content: "a\rb\rc\r"}
    - blockinfile: {path: out/returns, insertafter: ^a, block: x}
    - file: {path: out/link, src: target, state: link}
    - lineinfile: {path: out/link, line: through, mode: "0600"}
    - lineinfile: {path: out/strict, line: line, mode: preserve}
      ignore_errors: true
    - lineinfile: {path: out/strict, line: line, owner: ""}
      ignore_errors: true
