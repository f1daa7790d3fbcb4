# What the newest release's modules do differently, where that needs root. later.sh prints the outcome.
- hosts: target
  become: true
  gather_facts: false
  ignore_errors: true
  tasks:
    - {user: {name: nomad, home: /nonexistent, groups: [users], uid: 4100, create_home: false}}
    - {user: {name: nomad}, register: homeless}
    - {user: {name: nomad, append: true}, register: no_groups}
    - {user: {name: labelled, uid: 4101, seuser: staff_u}, register: with_seuser}
    - {lineinfile: {path: /etc/passwd, line: "unshadowed:*:4102:100::/:/bin/sh", regexp: "^unshadowed:"}}
    - {user: {name: unshadowed, expires: 86400}, register: unshadowed}
    - deb822_repository: &source
        name: My_Tools 2
        uris: http://mirror.invalid/debian
        suites: stable
        components: main
        include: [tool, tool-data]
        install_python_debian: false
    - copy: {dest: /etc/apt/sources.list.d/old-name.sources, content: ""}
    - deb822_repository: {<<: *source, name: Old_Name}
    - apt_repository: {repo: "{{ item }}", filename: listed, update_cache: false}
      register: sources
      loop:
        - deb http://mirror.invalid/a stable
        - deb http://mirror.invalid/b flat/ main
        - deb [arch=amd64 trusted=yes] http://mirror.invalid/c flat/
        - deb [arch=amd64] http://mirror.invalid/d stable main
    - {apt: {name: git, auto_install_module_deps: false}, register: installed}
    - iptables: {chain: OUTPUT, ip_version: both, uid_owner: "4100", gid_owner: "100", jump: ACCEPT}
      register: rules
      loop: [1, 2]
    - shell: mkdir /srv/fixed && echo old >/srv/fixed/one && echo old >/srv/fixed/two && chmod 666 /srv/fixed/*
    - environment: {ANSIBLE_UNSAFE_WRITES: "yes"}
      become_user: labelled
      vars: {ansible_pipelining: true}
      block:
        - lineinfile: {path: /srv/fixed/one, line: new}
        - lineinfile: {path: /srv/fixed/two, line: new, unsafe_writes: false}
    - copy:
        dest: /srv/seen
        content: |
          homeless {{ homeless.changed }} {{ homeless.groups }}
          no groups {{ no_groups.msg }}
          seuser {{ with_seuser.changed }} {{ with_seuser.warnings | length }}
          unshadowed {{ unshadowed.changed }}
          sources {{ sources.results | map(attribute='failed') | list }}
          installed {{ installed.failed }} {{ installed.changed }}
          rules {{ rules.results | map(attribute='changed') | list }}
      ignore_errors: false
