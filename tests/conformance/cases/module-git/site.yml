- hosts: all
  gather_facts: false
  ignore_errors: true
  tasks:
    - shell: |
        git init -q -b trunk origin && cd origin && git config user.name n && git config user.email n@example.com
        echo 1 >f && git add f && git commit -qm one && git tag -a v1 -m v1
        git checkout -qb side && echo side >f && git commit -qam side && git checkout -q trunk
        echo 2 >f && git commit -qam two
      environment: &dates {GIT_AUTHOR_DATE: "2020-01-01T00:00:00Z", GIT_COMMITTER_DATE: "2020-01-01T00:00:00Z"}
    - block:
        - git: {}
        - git: {}
        - git: {version: v1}
        - git: {version: v1}
        - git: {version: side}
          check_mode: true
        - git: {version: side}
        - copy: {dest: clone/f, content: edited}
        - git: {version: side}
        - git: {version: trunk, update: false}
        - git: {version: trunk, force: true}
        - shell: cd origin && echo 3 >f && git commit -qam three
          environment: *dates
        - git: {version: trunk}
          register: moved
        - git: {version: "{{ moved.before }}"}
        - git: {version: nowhere}
        - git: {dest: "{{ playbook_dir }}/shallow", depth: 1, version: side}
        - git: {dest: "{{ playbook_dir }}/shallow", depth: 1, version: side}
        - git: {dest: "{{ playbook_dir }}/bare", bare: true}
        - git: {dest: "{{ playbook_dir }}/bare", bare: true}
      module_defaults:
        git: {repo: "{{ playbook_dir }}/origin", dest: "{{ playbook_dir }}/clone"}
    - shell: cat clone/f shallow/f >out/log; git -C shallow log --oneline >>out/log; echo {{ moved.before }} {{ moved.after }} >>out/log
