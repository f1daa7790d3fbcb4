- hosts: all
  gather_facts: false
  ignore_errors: true
  tasks:
    - shell: |
        mkdir -p out/from out/to out/into/usr/local/bin s/usr/local/bin && echo new >new && echo old >out/target && ln -s target out/link
        echo same >out/from/same && echo same >out/to/same && chmod 600 out/to/same && echo run >out/from/run && chmod 755 out/from/run
        echo tool >s/usr/local/bin/tool && tar -C s -cf a.tar usr/local/bin/tool && ln -s same out/to/pointer
        git init -q -b trunk origin && cd origin && git -c user.name=n -c user.email=n@example.com commit -q --allow-empty -m one
        git branch stable && git clone -q -b stable . ../clone
    - get_url: {url: "file://{{ playbook_dir }}/new", dest: out/link, force: true, mode: "0644"}
    - copy: {src: out/from/, dest: out/to, remote_src: true, mode: "0750"}
    - unarchive: {src: a.tar, dest: out/into, mode: "0750"}
    - script: tell.sh "two words" $TZ >{{ playbook_dir }}/out/told
    - git: {repo: "{{ playbook_dir }}/origin", dest: "{{ playbook_dir }}/clone"}
    - {command: git -C clone branch --show-current, register: branch}
    - {command: "echo [$OPTIND] [$TZ]", register: words}
    - {find: {paths: out/to, follow: true}, register: found}
    - {command: touch new creates=new, async: 20, poll: 0, register: job, vars: &jobs {ansible_async_dir: "{{ playbook_dir }}/jobs"}}
    - {async_status: {jid: "{{ job.ansible_job_id }}"}, register: ended, until: ended.finished, retries: 20, delay: 1, vars: *jobs}
    - copy: {dest: out/seen.json, content: "{{ [branch.stdout, words.stdout, found.matched, ended.changed, ansible_host, ansible_ssh_host, ansible_user] }}"}
