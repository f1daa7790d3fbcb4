# What Python modules return under each release. The test compares the file that `seen` names.
- hosts: localhost
  gather_facts: false
  ignore_errors: true
  tasks:
    - outcome: {how: echo, data: {text: "é {{ 1 + 1 }}", list: [1, 2.5, true, null], day: 2001-02-03}}
      check_mode: true
      register: echoed
    - {outcome: {how: warn}, register: warned}
    - {outcome: {how: fail}, register: failed}
    - {outcome: {how: raise}, register: raised}
    - {outcome: {how: echo, colour: red}, register: refused}
    - {outcome: {how: tell, phrase: "{{ 'emases nepo' | reverse }}"}, register: told}
    - debug: {var: told.told}
    - {mount_facts: {sources: ["{{ playbook_dir }}/fstab"]}, register: mounts}
    - {sample.kit.tagged: {}, register: tagged, when: ansible_version.minor >= 19}
    - {sample.kit.embedding: {}, register: embedded, when: ansible_version.minor >= 21}
    - copy:
        dest: "{{ seen }}"
        content: |
          echoed {{ [echoed.changed, echoed.check, echoed.data, echoed.unusual] | to_json(sort_keys=true) }}
          warned {{ warned.warnings }} {{ warned.version }}
          failed {{ failed.failed }} {{ failed.rc }} {{ failed.msg }}
          raised {{ raised.failed }} {{ raised.msg if 'module_stderr' not in raised else 'crashed' }}
          refused {{ refused.msg }}
          mounts {{ mounts.ansible_facts.mount_points['/srv/sample'].device }}
          tagged {{ tagged.nested | default('skipped') }} {{ tagged.msg | default('') }} {{ tagged.exception | default('') is string }}
          embedded {{ embedded.text | default('skipped') }}
      ignore_errors: false
