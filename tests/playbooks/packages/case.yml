# One case: prepares the host, runs a module, and prints what it reported and what it left.
# Ansible's `results` come in no fixed order, so they are sorted.
- shell: "{{ reset }} {{ case.have | default('') }} && {{ case.prepare | default(':') }}"
- action: "{{ case.module | default(module) }}"
  args: "{{ case.args }}"
  check_mode: "{{ case.check | default(false) }}"
  environment: "{{ case.environment | default({}) }}"
  vars:
    ansible_python_interpreter: "{{ case.python | default(python) }}"
  register: result
  ignore_errors: true
- shell: "{{ survey }}; {{ case.survey | default(':') }}"
  register: left
- debug:
    msg: >-
      CASE {{ case.name }}: {{ 'failed' if result is failed else 'changed' if result is changed else 'ok' }}
      [{{ left.stdout.split() | join(' ') }}]
      {%- for key in case.show | default([]) %}
      {{ (result[key] | map('to_json', sort_keys=true) | sort if key == 'results' else result[key]) | to_json }}
      {%- endfor %}
