- hosts: all
  gather_facts: false
  tasks:
    - shell: |
        mkdir -p source/full source/empty out/local/full out/local/empty
        echo a >source/full/a && echo b >source/b && ln -s b source/link && chmod 750 source
    - copy: {src: source/, dest: out/local/, directory_mode: "0700"}
    - copy: {src: source, dest: out/remote, remote_src: true}
    - copy: {src: source/, dest: out/contents, remote_src: true, directory_mode: "0711"}
