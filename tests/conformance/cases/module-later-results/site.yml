- hosts: all
  gather_facts: false
  ignore_errors: true
  vars: {ansible_async_dir: "{{ playbook_dir }}/jobs"}
  tasks:
    - {command: "false", register: refused}
    - {command: no-such-program, register: absent}
    - {command: {chdir: .}, register: empty}
    - {command: {cmd: "true", argv: ["true"]}, register: twice}
    - {command: "true", async: 30, poll: 1, register: job}
    - {debug: {var: nothing}, register: shown}
    - {debug: {verbosity: 3}, register: hidden}
    - set_fact: {answer: "yes"}
    - {stat: {path: site.yml}, register: own}
    - {find: {paths: ., patterns: site.yml}, register: found}
    - copy:
        dest: out/seen.txt
        content: |
          refused {{ refused.msg }}
          absent {{ absent.rc }} {{ absent.msg }}
          empty {{ empty.rc | default('no rc') }} {{ empty.msg }}
          twice {{ twice.rc | default('no rc') }} {{ twice.msg }}
          job {{ job.started }} {{ job.finished }} {{ job.ansible_job_id is match('j[0-9]+[.][0-9]+$') }}
          shown {{ shown.nothing }}
          hidden {{ hidden.msg | default('no msg') }}
          answer {{ answer }}
          stat {{ own.stat.disk_usage_bytes | default(-1) == own.stat.blocks * 512 }}
          find {{ 'blocks' in found.files[0] }} {{ 'disk_usage_bytes' in found.files[0] }}
