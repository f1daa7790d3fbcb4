- hosts: all
  gather_facts: false
  tasks:
    - shell: |
        mkdir -p kit/sub; echo new >kit/a; echo new >kit/b; echo x >kit/sub/c; touch -t 202001020304 kit/a kit/b kit/sub/c
        python3 -m zipfile -c kit.zip kit; tar cf kit.tar kit
        cd out; mkdir flat some zip tar touched owned; mkdir zip/kit tar/kit
        for kind in zip tar; do echo mine >$kind/kit/a; echo old >$kind/kit/b; touch -t 201001020304 $kind/kit/b; done
        mkdir tar/kit/sub; cp -p ../kit/sub/c tar/kit/sub
    - unarchive: {remote_src: true, src: kit.zip, dest: out/flat, extra_opts: [-j, -q], exclude: [kit/b], list_files: true}
      loop: [1, 2]
      register: flat
    - unarchive: {remote_src: true, src: kit.zip, dest: out/some, extra_opts: [-j], include: ["kit/sub/*"]}
    - unarchive: {remote_src: true, src: kit.zip, dest: out/owned, extra_opts: [-j], mode: "0600"}
      ignore_errors: true
    - unarchive: {remote_src: true, src: kit.zip, dest: out/zip, keep_newer: true}
      loop: [1, 2]
      register: zip
    - unarchive: {remote_src: true, src: kit.tar, dest: out/tar, keep_newer: true, exclude: [kit/sub/]}
      register: tar
    - unarchive: {remote_src: true, src: kit.zip, dest: out/touched}
    - command: touch out/touched/kit/a
    - unarchive: {remote_src: true, src: kit.zip, dest: out/touched}
      loop: [1, 2]
      register: touched
    - copy:
        dest: out/r.txt
        mode: "0644"
        content: |
          {% for r in flat.results + zip.results + touched.results %}{{ r.changed }} {% endfor %}
          {{ flat.results[0].files | sort | join(' ') }}
          {{ tar.changed }} {{ tar.handler }} {{ tar.extract_results.rc }}
