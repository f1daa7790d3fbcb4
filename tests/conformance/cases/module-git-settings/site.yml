- hosts: all
  gather_facts: false
  ignore_errors: true
  vars: {here: "{{ playbook_dir }}"}
  environment: {GIT_AUTHOR_NAME: a, GIT_AUTHOR_EMAIL: a@example.org, GIT_COMMITTER_NAME: a, GIT_COMMITTER_EMAIL: a@example.org}
  module_defaults:
    git: {repo: "{{ here }}/origin", dest: "{{ here }}/clone"}
  tasks:
    - shell: |
        git init -q -b trunk origin && cd origin && echo first >file && git add file && git commit -qm first && git tag v1
        git checkout -qb side && echo tracked >extra && git add extra && git commit -qm side && git checkout -q trunk
        echo second >file && git commit -qam second

    - name: An archive holds the version, also of a bare clone
      git: {dest: "{{ here }}/bare", bare: true, remote: source, version: v1, archive: "{{ here }}/v1.tar"}
    - git: {dest: "{{ here }}/bare", bare: true, remote: source, version: v1}
    - shell: tar -xOf v1.tar file >out/archived

    - name: A branch that is new here overwrites no untracked file
      git: {}
    - shell: echo untracked >clone/extra
    - git: {version: side}
    - shell: mv clone/extra out/untracked

    - name: A slash at the end is the same URL
      git: {repo: "{{ here }}/origin/"}

    - name: The repository moves once
      git: {separate_git_dir: "{{ here }}/apart"}
    - git: {separate_git_dir: "{{ here }}/apart"}
    - shell: ls apart/config >out/moved; test -f clone/.git

    - name: A moved tag is taken with force
      git: {version: v1}
    - shell: git -C origin tag -f v1
    - git: {version: v1, force: true}
    - shell: cp clone/file out/forced

    - name: A detached checkout returns to the branch that it was cloned with
      shell: git -C origin checkout -q side
    - git: {}
    - shell: git -C clone symbolic-ref --short HEAD >out/branch; git -C origin checkout -q trunk

    - name: The task's ssh command is extended
      git: {repo: "server:{{ here }}/origin", dest: "{{ here }}/by-ssh", ssh_opts: -o Tag=own}
      environment: {GIT_SSH_COMMAND: "sh {{ here }}/ssh.sh", GIT_SSH_VARIANT: simple, NOTES: "{{ here }}/out/ssh"}

    - name: The checkout's own settings reach the remote
      shell: git -C by-ssh config url.{{ here }}/origin.insteadOf server:{{ here }}/origin
    - git: {repo: "server:{{ here }}/origin", dest: "{{ here }}/by-ssh", version: side}
      environment: {GIT_SSH_COMMAND: "false"}
    - shell: cp by-ssh/extra out/by-settings

    - name: An empty .git inside another checkout is no checkout
      shell: mkdir -p clone/inner/.git
    - git: {dest: "{{ here }}/clone/inner", version: side}
    - shell: git -C clone symbolic-ref --short HEAD >out/outer

    - git: {dest: "{{ here }}/masked", umask: 0027}
    - git: {dest: "{{ here }}/prefixed", archive_prefix: top/}
    - git: {dest: "{{ here }}/both", accept_hostkey: true, accept_newhostkey: true}
    - git: {dest: "{{ here }}/private", umask: "077", archive: "{{ here }}/private.tgz"}
    - shell: stat -c '%n %a' private/file private.tgz >out/modes
