- hosts: all
  gather_facts: false
  vars:
    port: null
    # Since 2.19, Ansible names a class of its own for an integer from a playbook.
    own_class: 'ansible[a-z_.]*AnsibleTaggedInt'
    pair: {type: dict, options: {left: {}, right: {}, spare: {}}}
  tasks:
    - validate_argument_spec:
        argument_spec: {port: {type: int, required: true}, zone: {required: true}, area: {required: true}}
      ignore_errors: true
      register: from_variables
    - validate_argument_spec:
        argument_spec: {a: "{{ item.rule }}"}
        provided_arguments: "{{ item.given }}"
      ignore_errors: true
      register: checks
      loop:
        - {rule: {type: str, required: true}, given: {a: null}}
        - {rule: {type: list, required: true}, given: {a: null}}
        - {rule: {type: dict, required: true}, given: {a: null}}
        - {rule: {type: raw, required: true}, given: {a: null}}
        - {rule: {type: int}, given: {a: 1.5}}
        - {rule: {type: int, choices: [2]}, given: {a: "2.0"}}
        - {rule: {type: json}, given: {a: 3}}
        - {rule: {type: bytes}, given: {a: 10 MB}}
        - {rule: {type: bytes}, given: {a: -1}}
        - {rule: {type: bits}, given: {a: 2Mb}}
        - {rule: {choices: ["yes", "no"]}, given: {a: true}}
        - {rule: {choices: [red, blue]}, given: {a: green}}
        - {rule: {type: list, choices: [red, blue]}, given: {a: "red,pink,grey"}}
        - {rule: {type: list, elements: int}, given: {a: [1, 2.5]}}
        - {rule: {aliases: [b]}, given: {b: 1, d: 2, c: 3}}
        - {rule: {type: dict, options: {b: {type: dict, options: {c: {required: true}}}}}, given: {a: {b: {d: 1}}}}
        - {rule: {type: dict, options: {b: {type: int}}}, given: {a: {b: 0.5}}}
        - {rule: {type: dict, options: {b: {type: int}}}, given: {a: b=4}}
        - {rule: {type: list, elements: dict, options: {b: {required: true}}}, given: {a: [{b: 1}, {}]}}
        - {rule: "{{ pair | combine({'mutually_exclusive': [['left', 'right']]}) }}", given: {a: {left: 1, right: 2}}}
        - {rule: "{{ pair | combine({'required_together': [['left', 'right']]}) }}", given: {a: {left: 1}}}
        - {rule: "{{ pair | combine({'required_one_of': [['left', 'right']]}) }}", given: {a: {spare: 1}}}
        - {rule: "{{ pair | combine({'required_if': [['spare', 'x', ['left', 'right']]]}) }}", given: {a: {spare: x, left: 1}}}
        - {rule: "{{ pair | combine({'required_if': [['spare', 'x', ['left', 'right'], true]]}) }}", given: {a: {spare: x}}}
        - {rule: "{{ pair | combine({'required_by': {'spare': ['left', 'right']}}) }}", given: {a: {spare: x, right: 1}}}
    - copy:
        dest: out/seen.txt
        content: |
          errors {{ from_variables.argument_errors | join(' | ') }}
          spec {{ from_variables.argument_spec_data | to_json(sort_keys=true) }}
          {% for check in checks.results %}
          {{ loop.index }}: {{ check.argument_errors | default([]) | join(' | ') | regex_replace(own_class, 'int') }}
          {% endfor %}
