- hosts: all
  gather_facts: false
  ignore_errors: true
  vars: {ansible_async_dir: "{{ playbook_dir }}/jobs"}
  tasks:
    - {shell: echo waited, async: 20, poll: 1, register: waited}
    - {shell: sleep 1; echo later, async: 20, poll: 0, register: job}
    - {async_status: {jid: "{{ job.ansible_job_id }}"}, register: later, until: later.finished, retries: 20, delay: 1}
    - {async_status: {jid: "{{ job.ansible_job_id }}", mode: cleanup}}
    - {command: sleep 30, async: 1, poll: 1, register: late}
    - {shell: exit 3, async: 20, poll: 1, register: bad}
    - {command: sleep 30, timeout: 1, register: stopped}
    - {copy: {dest: out/other, content: x}, register: plain}
    - {file: {path: out/folder, state: directory}, async: 20, poll: 0, register: job}
    - {async_status: {jid: "{{ job.ansible_job_id }}"}, register: other, until: other is finished, retries: 20, delay: 1}
    - copy:
        dest: out/seen.json
        content: "{{ [waited.stdout, waited.finished, job.started, job.finished, later.stdout, later.rc, late.failed, bad.rc, stopped.timedout.period, other.changed] }}"
