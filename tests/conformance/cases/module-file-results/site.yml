- hosts: all
  gather_facts: false
  diff: true
  tasks:
    - shell: mkdir -p tree/inner && touch tree/top tree/inner/leaf && ln -s inner tree/shortcut && printf 'a\0b' >blob
    - {file: {path: tree, state: absent}, register: removed}
    - file: {path: out/dated, state: touch, modification_time: "200102030405.06", access_time: "200102030405.06"}
    - {file: {path: out/dated, modification_time: "201002030405.06"}, register: foreseen, check_mode: true}
    - {file: {path: out/dated, access_time: "201102030405.06"}, register: redated}
    - {file: {path: out/dated, access_time: "201102030405.06"}, register: same}
    - {file: {path: out/dated, mode: "0600"}, register: unasked, diff: false}
    - {file: {path: out/twin, src: nowhere, state: hard}, register: no_source, ignore_errors: true}
    - check_mode: true
      block:
        - {file: {path: out/later, state: directory, owner: root, group: "0"}, register: known}
        - {file: {path: out/later, state: directory, owner: not-yet, group: "543210"}, register: by_name}
        - {file: {path: out/later, state: touch, owner: "543210", group: not-yet}, register: by_id}
    - {file: {path: "{{ item }}", _diff_peek: true}, register: peeks, loop: [blob, out/dated]}
    - copy:
        dest: out/seen.txt
        content: |
          folders {{ removed.diff.before.path_content.directories | sort }}
          files {{ removed.diff.before.path_content.files | sort }}
          foreseen {{ foreseen.diff | to_json(sort_keys=true) }}
          redated {{ redated.diff | to_json(sort_keys=true) }}
          same {{ same.diff | to_json(sort_keys=true) }}
          unasked {{ 'diff' in unasked }}
          no source {{ [no_source.msg, no_source.src, no_source.dest] }}
          {% for result in [known, by_name, by_id] %}
          warnings {{ result.warnings | default([]) | map('regex_replace', '[.;] .*', '') | list }}
          {% endfor %}
          binary {{ peeks.results | map(attribute='appears_binary') | list }}
