- hosts: all
  gather_facts: false
  roles: [lender]
  module_defaults:
    words: {extra: from defaults}
  tasks:
    - words:
        text: "it's $HOME `x`"
        number: 5
        items: [a, true]
      register: words
    - words: text=short
      check_mode: true
      register: checked
    - as_json: {deep: {list: [1, null, é]}}
      register: as_json
    - inside: name=x
      register: inside
    - lent:
      register: lent
    - ping:
      register: own_ping
    - ansible.builtin.ping:
      register: core_ping
    - acme.tools.old_name:
      register: moved
    - ping:
      collections: [acme.tools]
      register: of_collection
    - answer: "{{ item }}"
      loop:
        - {say: '{"rc": 3}'}
        - {say: '{"rc": 3, "failed": false, "stdout": "a\nb", "results": "text"}'}
        - {say: '{"changed": true}'}
        - {say: '{"skipped": true}'}
        - {say: 'no JSON', code: 4}
      ignore_errors: true
      register: answers
    - answer:
        say: !unsafe '{"ansible_facts": {"learned": "{{ 1 + 1 }}", "ansible_host": "elsewhere"}}'
    - copy:
        dest: "{{ out }}/result.json"
        content: "{{ result | to_json }}"
      vars:
        names: [changed, failed, skipped, rc, stdout_lines, ansible_module_results, module_stdout]
        result:
          plain: ["{{ words }}", "{{ checked }}", "{{ as_json }}", "{{ inside }}", "{{ lent }}", "{{ own_ping }}", "{{ moved }}", "{{ of_collection }}"]
          core: "{{ core_ping.ping }}"
          answers: "{{ answers.results | map('dict2items') | map('selectattr', 'key', 'in', names) | map('items2dict') }}"
          facts: ["{{ learned }}", "{{ ansible_host }}"]
