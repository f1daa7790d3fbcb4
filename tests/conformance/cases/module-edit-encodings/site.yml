- hosts: all
  gather_facts: false
  ignore_errors: true
  tasks:
    - shell: |
        cd out
        for name in line block replace; do
          printf 'one\r\ntwo\rthree\r\n' >$name-windows
          printf 'one\r\ntwo\r\n' >$name-untouched
          printf 'caf\351\n' >$name-latin
          printf 'caf\351\n' >$name-declared
          printf 'é\nend\n' >$name-accent
        done
        printf 'one\ftwo\nend\n' >block-feed
    - lineinfile: {path: out/line-windows, regexp: ^two, line: deux}
    - lineinfile: {path: out/line-untouched, line: two}
    - lineinfile: {path: out/line-latin, line: thé}
    - lineinfile: {path: out/line-declared, regexp: café, line: thé, encoding: latin-1}
    - lineinfile: {path: out/line-accent, regexp: '^\w$', line: letter}
    - lineinfile: {path: out/line-new, line: é, create: true, encoding: utf-16-le}
    - blockinfile: {path: out/block-windows, block: new, insertafter: ^two}
    - blockinfile: {path: out/block-latin, block: thé}
    - blockinfile: {path: out/block-declared, block: thé, marker: "é {mark}", encoding: latin-1}
    - blockinfile: {path: out/block-accent, block: new, insertafter: '^.$', marker: "é {mark}"}
    - blockinfile: {path: out/block-feed, block: new, insertbefore: ^two}
    - replace: {path: out/replace-windows, regexp: e$, replace: E}
    - replace: {path: out/replace-untouched, regexp: three}
    - replace: {path: out/replace-latin, regexp: ^c, replace: C}
    - replace: {path: out/replace-declared, regexp: é, replace: è, encoding: latin-1}
    - replace: {path: out/replace-accent, regexp: '^\w$', replace: letter}
