# Run by Ansible on one host and by muster on another. The wheels are in pip-samples.sh.
- hosts: target
  become: true
  gather_facts: false
  vars:
    python: /usr/bin/python3
    module: pip
    reset: /usr/local/bin/pip-reset
    survey: find /srv /usr/local/lib -name 'own-*.dist-info' -printf '%p:%m\n'
    env: /srv/env
    cases:
      - {name: interpreter, args: {name: own, break_system_packages: true}, python: /srv/env/bin/python}
      - {name: system, args: {name: own, break_system_packages: true}}
      - {name: target, args: {name: own, virtualenv: "{{ env }}", extra_args: --target /srv/out}}
      - {name: installed, args: {name: own>=1, virtualenv: "{{ env }}"}, have: own-1.0}
      - {name: check unmet, args: {name: "own>1,<3", virtualenv: "{{ env }}"}, have: own-1.0, check: true}
      - {name: check met, args: {name: Own, version: "1", virtualenv: "{{ env }}"}, have: own-1.0, check: true}
      - {name: check absent, args: {name: own<1, state: absent}, python: /srv/env/bin/python, have: own-1.0, check: true}
      - {name: absent, args: {name: own, state: absent, virtualenv: "{{ env }}"}, have: own-1.0}
      - {name: requirements, args: {requirements: requirements.txt, virtualenv: "{{ env }}", umask: "027"}}
      - {name: bad umask, args: {name: own, virtualenv: "{{ env }}", umask: 18}, show: [msg]}
      - {name: two versions, args: {name: own>1, version: "2.0", virtualenv: "{{ env }}"}}
      - {name: new environment, args: {name: own, virtualenv: out, chdir: /srv}, show: [virtualenv]}
      - {name: venv with a Python, args: {name: own, virtualenv: /srv/out, virtualenv_command: python3 -m venv, virtualenv_python: python3}, show: [msg]}
  tasks:
    - script: pip-samples.sh
    - include_tasks: case.yml
      loop: "{{ cases | selectattr('name', 'search', only | default('')) }}"
      loop_control: {loop_var: case, label: "{{ case.name }}"}
