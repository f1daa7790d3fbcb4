- hosts: all
  gather_facts: false
  ignore_errors: true
  tasks:
    - shell: mkdir -p s/top/sub out/a out/b out/c && echo 1 >s/top/one && echo 2 >s/top/sub/two && ln -s one s/top/link && tar -C s -czf a.tgz top
    - unarchive: {src: a.tgz, dest: out/a, extra_opts: [--strip-components=1], mode: "u=rwX,go="}
    - unarchive: {src: a.tgz, dest: out/a, extra_opts: [--strip-components=1], mode: "u=rwX,go="}
    - unarchive: {src: a.tgz, dest: out/b, remote_src: true, exclude: [top/sub]}
    - unarchive: {src: a.tgz, dest: out/b, remote_src: true, exclude: [top/sub]}
    - file: {path: out/b/top/one, state: absent}
    - unarchive: {src: a.tgz, dest: out/b, remote_src: true, exclude: [top/sub]}
    - unarchive: {src: a.tgz, dest: out/c, include: [top/one], list_files: true}
    - unarchive: {src: a.tgz, dest: out/c, creates: out/c/top}
    - unarchive: {src: a.tgz, dest: out/absent}
    - unarchive: {src: site.yml, dest: out/c}
    - unarchive: {src: a.tgz, dest: out/c}
      check_mode: true
    - stat: {path: out/a/link}
    - stat: {path: out/a/link, follow: true, checksum_algorithm: sha256}
    - find: {paths: out, recurse: true, file_type: any, patterns: "t*,l*"}
    - find: {paths: [out/a, absent], contains: '^1', get_checksum: true}
    - slurp: {src: out/a}
    - fetch: {src: out/a/one, dest: out/fetched}
    - fetch: {src: out/a/one, dest: out/fetched}
    - fetch: {src: absent, dest: out/fetched, fail_on_missing: false}
