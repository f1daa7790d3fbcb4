- hosts: all
  gather_facts: false
  environment: {GIT_AUTHOR_NAME: a, GIT_AUTHOR_EMAIL: a@example.org, GIT_COMMITTER_NAME: a, GIT_COMMITTER_EMAIL: a@example.org}
  vars:
    repo: "file://{{ playbook_dir }}/upstream"
    clones:
      - {name: behind}
      - {name: shallow, depth: 1}
      - {name: ahead, edited: true}
      - {name: forced, edited: true, force: true}
      - {name: default, edited: true, version: HEAD}
  tasks:
    - shell: git init -q -b trunk upstream && cd upstream && echo first >file && git add file && git commit -qm first
    - git: &checkout
        repo: "{{ repo }}"
        dest: "{{ playbook_dir }}/{{ item.name }}"
        version: "{{ item.version | default('trunk') }}"
        depth: "{{ item.depth | default(omit) }}"
        force: "{{ item.force | default(false) }}"
      loop: "{{ clones }}"
    - shell: cd {{ item.name }} && echo local >file && git commit -qam local
      loop: "{{ clones | selectattr('edited', 'defined') | list }}"
    - shell: cd upstream && echo second >file && git commit -qam second
    - {git: *checkout, loop: "{{ clones }}", ignore_errors: true}
    - {command: "cp {{ item.name }}/file out/{{ item.name }}", loop: "{{ clones }}"}
