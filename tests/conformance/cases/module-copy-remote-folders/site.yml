- hosts: all
  gather_facts: false
  tasks:
    - shell: |
        mkdir -p src/inner/.git src/.git src/locked; cd src
        echo a >a; echo b >inner/b; echo c >.git/c; echo t >tags; echo d >inner/.git/d; echo e >locked/e
        ln -s a link; ln -s b inner/link; chmod 750 . inner; chmod 600 a; chmod 700 locked
        cd ../out; mkdir there beside merged merged/inner links
        echo old >merged/a; echo b >merged/inner/b; chmod 600 merged/inner/b
    - copy: {remote_src: true, src: src/, dest: out/whole}
    - copy: {remote_src: true, src: src, dest: out/nested, mode: "0711"}
    - copy: {remote_src: true, src: src, dest: out/there, mode: "0700"}
    - copy: {remote_src: true, src: src, dest: out/beside, directory_mode: "0777"}
    - copy: {remote_src: true, src: src/, dest: out/merged}
    - copy: {remote_src: true, src: src/, dest: out/links, local_follow: false}
    - copy: {remote_src: true, src: src/, dest: out/links, local_follow: false}
    - copy: {remote_src: true, src: src/inner/, dest: out/followed, local_follow: true}
    - copy: {remote_src: true, src: src/locked/, dest: out/made/deep/, directory_mode: "0710"}
    - copy: {remote_src: true, src: src/locked, dest: out/preserved, mode: preserve}
    - copy: {remote_src: true, src: src/locked/, dest: out/there, force: false}
    - copy: {remote_src: true, src: src/, dest: out/no/parent}
      ignore_errors: true
