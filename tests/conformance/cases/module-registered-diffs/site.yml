- hosts: all
  gather_facts: false
  vars:
    key: web.example.org ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIOMqqnkVzrm0SdG6UOoqKLsabgH5C9okWi0dh2l9GKJl
  tasks:
    - {known_hosts: {path: out/known, name: web.example.org, key: "{{ key }}"}, register: added}
    - {known_hosts: {path: out/known, name: web.example.org, key: "{{ key }}"}, register: kept}
    - {assemble: {src: parts, dest: out/whole, remote_src: false, mode: "0644"}, register: assembled, diff: true}
    - {assemble: {src: parts, dest: out/foreseen}, check_mode: true}
    - {copy: {dest: out/same, content: x}}
    - {copy: {dest: out/same, content: x}, register: copied}
    - file: {path: out/known, mode: "0644"}
    - copy:
        dest: out/seen.txt
        content: |
          added {{ added.diff | to_json(sort_keys=true) }}
          kept {{ kept.diff | to_json(sort_keys=true) }}
          assembled {{ [assembled.diff.before, assembled.diff.after] }}
          copied {{ copied.diff | to_json(sort_keys=true) }}
