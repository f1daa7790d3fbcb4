- hosts: all
  gather_facts: false
  tasks:
    - shell: |
        cd out; mkdir tree one two parts; touch one/a two/b source other plain classes; echo A >parts/1; echo B >parts/2
        ln -s ../one tree/link; ln -s ../two one/link; ln -s nowhere dangling; ln -s other was-symbolic; ln other twin
        printf 'A\nB\n' >whole; ln -s whole same; echo x >private; chmod 600 private; ln -s private differing
        echo old >fetched; ln -s fetched fetch-link
    - file: {path: out/tree, recurse: true, mode: go-rx}
    - file: {path: out/dangling, state: touch}
      ignore_errors: true
    - file: {path: out/was-symbolic, src: out/source, state: hard}
    - file: {path: out/twin, state: hard, mode: "0600"}
    - file: {path: out/plain, mode: preserve}
      ignore_errors: true
    - file: {path: out/gone, state: absent, mode: nonsense}
    - file: {path: out/classes, mode: a-u}
    - assemble: {src: out/parts, dest: "out/{{ item }}"}
      loop: [same, differing]
    - assemble: {src: out/parts, dest: out/escapes, delimiter: '\x2d\055\\n\r\q'}
    - assemble: {src: out/parts, dest: out/local, delimiter: '--\n', remote_src: false}
    - fetch: {src: out/whole, dest: out/fetch-link, flat: true}
