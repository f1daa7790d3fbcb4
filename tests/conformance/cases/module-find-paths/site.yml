- hosts: all
  gather_facts: false
  tasks:
    - shell: |
        mkdir -p t/a/b/c text; touch t/top t/a/one t/a/b/two t/a/b/c/three t/é
        printf 'key\r\n' >text/crlf; mkdir binary; printf '\377key\n' >binary/file
    - find: "{{ item }}"
      loop:
        - {paths: t, patterns: ""}
        - {paths: ./t/a/.., patterns: top}
        - {paths: t, patterns: "?"}
        - {paths: t/a, recurse: true, file_type: any}
        - {paths: t/a, recurse: true, limit: 1}
        - {paths: t/a, recurse: true, depth: 1}
        - {paths: t//a, recurse: true, depth: 1}
        - {paths: text, contains: key$}
        - {paths: binary, contains: .*key}
      register: found
    - find: {paths: t, mode: 644}
      ignore_errors: true
    - stat: {path: t/top/below}
      ignore_errors: true
    - copy:
        dest: out/r.txt
        mode: "0644"
        content: |
          {% for r in found.results %}
          {{ r.files | map(attribute='path') | join(' ') }}; {{ r.skipped_paths | list }} {{ r.msg }} {{ '' if 'limit' in r.item else r.examined }}
          {% endfor %}
