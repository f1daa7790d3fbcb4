- hosts: all
  gather_facts: false
  ignore_errors: true
  tasks:
    - file: {path: out, state: directory, mode: "0755"}
    - find: {paths: out, patterns: [a, null]}
      register: pattern
    - find: {paths: out, excludes: [null]}
      register: exclusion
    - find: {paths: [out, null]}
      register: path
    - command: {argv: [touch, out/made, null]}
      register: word
    - find: {paths: out, patterns: [a, 1, true]}
      register: scalars
    - copy:
        dest: out/result
        mode: "0644"
        content: "failed: {{ [pattern, exclusion, path, word, scalars] | map(attribute='failed') | join(' ') }}\n"
