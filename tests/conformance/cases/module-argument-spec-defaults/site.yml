- hosts: all
  gather_facts: false
  tasks:
    - file: {path: out, state: directory, mode: "0755"}
    - validate_argument_spec:
        argument_spec: {a: "{{ item.rule }}"}
        provided_arguments: "{{ item.given | default({}) }}"
      ignore_errors: true
      register: checks
      loop:
        - {rule: {type: int, default: many}}
        - {rule: {type: int, default: many}, given: {a: 1}}
        - {rule: {type: int, default: "3"}}
        - {rule: {default: c, choices: [a, b]}}
        - {rule: {default: b, choices: [a, b]}}
        - {rule: {type: list, elements: int, default: [1, x]}}
        - {rule: {type: list, default: []}}
        - {rule: {type: dict, default: {}, options: {x: {required: true}}}}
        - {rule: {type: dict, default: {}, options: {x: {type: bool, default: maybe}}}}
        - {rule: {type: dict, default: {}, options: {x: {type: bool, default: true}}}}
        - {rule: {required: true, default: a}, given: {a: b}}
        - {rule: {default: a}, given: {a: null}}
        - {rule: {type: raw, default: a}, given: {a: null}}
        - {rule: {}, given: {a: null}}
        - {rule: {type: list, elements: str}, given: {a: [null]}}
        - {rule: {type: list}, given: {a: [null]}}
    - copy:
        dest: out/result
        mode: "0644"
        content: |
          {% for check in checks.results %}
          {{ check.item }}: {{ check is failed }}
          {% endfor %}
