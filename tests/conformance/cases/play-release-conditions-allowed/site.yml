- hosts: a
  gather_facts: false
  ignore_errors: true
  vars: {text: abc, items: [1], n: 3, yes_: true, nothing: null, test: "n == 3"}
  tasks:
    - debug:
      register: r_00
      when:
        - text
    - debug:
      register: r_01
      when:
        - items
    - debug:
      register: r_02
      when:
        - 0
    - debug:
      register: r_03
      when:
        - none
    - debug:
      register: r_04
      when:
        - nothing
    - debug:
      register: r_05
      when:
        - ""
    - debug:
      register: r_06
      when:
        - true
    - debug:
      register: r_07
      when:
        - {a: 1}
    - debug:
      register: r_08
      when:
        - "{{ yes_ }}"
    - debug:
      register: r_09
      when:
        - "{{ not yes_ }}"
    - debug:
      register: r_10
      when:
        - "{{ n }}"
    - debug:
      register: r_11
      when:
        - "{{ test }}"
    - debug:
      register: r_12
      when:
        - "{{ n }} == 3"
    - debug:
      register: r_13
      when:
        - "{{ n }} == {{ n }}"
    - debug:
      register: r_14
      when:
        - "'{{ text }}' == 'abc'"
    - debug:
      register: r_15
      when:
        - "'{{ n }}' == '3'"
    - debug:
      register: r_16
      when:
        - text | length
    - debug:
      register: r_17
      when:
        - text | length > 0
    - debug:
      register: r_18
      when:
        - text and yes_
    - debug:
      register: r_19
      when:
        - yes_ and text
    - debug:
      register: r_20
      when:
        - text | regex_search('b')
    - debug:
      register: r_21
      when:
        - text is search('b')
    - debug:
      register: r_22
      when:
        - "'a\\tb' | length == 3"
    - debug:
      register: r_23
      when:
        - nope is defined and nope
    - debug:
      register: r_24
      when:
        - nope
    - copy:
        dest: "{{ out }}/outcomes.txt"
        content: |
          {% for name in query('varnames', '^r_') | sort %}
          {{ name }} {{ 'failed' if vars[name] is failed else 'skipped' if vars[name] is skipped else 'ran' }}
          {% endfor %}
