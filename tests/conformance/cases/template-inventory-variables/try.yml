- block:
    - debug: {msg: "{{ lookup('vars', item) }}"}
  rescue:
    - set_fact: {failures: "{{ failures | default([]) + [item] }}"}
