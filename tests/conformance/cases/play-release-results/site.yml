- hosts: a
  gather_facts: false
  vars:
    pairs: {x: 1, y: 2}
  tasks:
    - {fail: {msg: no}, register: r_failed, ignore_errors: true}
    - {fail: {msg: no}, register: r_forgiven, failed_when: false}
    - {debug: {msg: a}, register: r_blamed, failed_when: true, ignore_errors: true}
    - {debug: {msg: a}, register: r_changed, changed_when: true}
    - {debug: {msg: a}, register: r_skipped, when: false}
    - {debug: {msg: a}, register: r_loop, loop: [1]}
    - {debug: {msg: a}, register: r_skipped_loop, loop: [1], when: false}
    - {debug: {msg: a}, register: r_empty_loop, loop: []}
    - {debug: {msg: a}, register: r_broken_off, loop: [1, 2, 3], loop_control: {break_when: item == 2}}
    - {debug: {msg: "{{ item or nope }}"}, register: r_bad_item, loop: [1, 0, 2], ignore_errors: true}
    - {debug: {msg: a}, register: r_bad_label, loop: [1], loop_control: {label: "{{ nope }}"}, ignore_errors: true}
    - {debug: {msg: "{{ item }}"}, register: omitted, loop: [1, "{{ omit }}", {k: "{{ omit }}"}]}
    - {debug: {msg: "{{ item }}"}, register: over_dictionary, with_items: "{{ pairs }}"}
    - block:
        - {fail: {msg: no}, loop: [1, 2], ignore_errors: "{{ item == 1 }}"}
      rescue:
        - {copy: {dest: "{{ out }}/not-all-ignored", content: ""}}
    - copy:
        dest: "{{ out }}/keys.txt"
        content: |
          {% for name in query('varnames', '^r_') | sort %}
          {% for result in [vars[name]] + vars[name].results | default([]) %}
          {{ name }} {{ 'failed' if result is failed else 'fine' }}: {{ result | sort | reject('in', ['changed', 'warnings', 'deprecations']) | join(' ') }}
          {% endfor %}
          {% endfor %}
          omitted: {{ omitted.results | length }}
          over a dictionary: {{ over_dictionary.results | map(attribute='item') | to_json }}
