- hosts: all
  gather_facts: false
  ignore_errors: true
  tasks:
    - shell: mkdir odd && echo text >plain && touch odd/notes.txt && ln -s /dev/null masked && printf '\377' >odd/blob
    - {copy: {content: x}, register: no_dest}
    - {copy: {src: locked, dest: out/locked}, register: locked}
    - {include_vars: {dir: odd}, register: odd}
    - {include_vars: {file: ""}, register: unnamed}
    - {slurp: {src: "{{ item }}"}, register: slurped, loop: [absent, odd, plain/below]}
    - {replace: {path: plain, regexp: never, replace: '\Q'}, register: bad_escape}
    - {lineinfile: {path: masked, regexp: x, state: absent}, register: masked}
    - {find: {paths: odd, patterns: blob, contains: x, encoding: utf-8}, register: undecodable}
    - {script: {}, register: no_script}
    - {ping: {data: crash}, register: crashed}
    - {command: {cmd: "true", executable: /bin/sh}, register: with_executable}
    - {lineinfile: {path: plain, regexp: "", line: other}, register: empty_pattern}
    - copy:
        dest: out/seen.txt
        content: |
          no dest: {{ no_dest.msg }}
          locked: {{ locked is failed }} {{ 'vault password or secret must be specified' in locked.msg }}
          odd: {{ 'does not have a valid extension' in odd.message }}
          unnamed: {{ 'Could not find file' in unnamed.message }}
          slurp: {{ slurped.results | map(attribute='msg') | map('regex_replace', '[,:].*', '') | list }}
          bad escape: {{ bad_escape.msg.split(':')[0] }}
          masked: {{ masked is failed }} {{ masked.changed }}
          undecodable: {{ undecodable.skipped_paths.odd }} ({{ undecodable.warnings | length }})
          no script: {{ 'one of the following is required' in no_script.msg }}
          crashed: {{ 'boom' in crashed.module_stderr | default(crashed.msg) }}
          warnings: {{ with_executable.warnings | length }} {{ empty_pattern.warnings | length }}
