- hosts: all
  gather_facts: false
  vars:
    settings: {a: 1}
    needs: "{{ absent }}"
  tasks:
    - {debug: {msg: "{{ token | mandatory }}"}, register: plain, ignore_errors: true}
    - {debug: {msg: "{{ settings.b | mandatory }}"}, register: key, ignore_errors: true}
    - {debug: {msg: "{{ token.a.b | mandatory }}"}, register: chain, ignore_errors: true}
    - {debug: {msg: "{{ needs | mandatory }}"}, register: indirect, ignore_errors: true}
    - {debug: {msg: "{{ [] | first | mandatory }}"}, register: nameless, ignore_errors: true}
    - {debug: {msg: "{{ token | mandatory('set the token') }}"}, register: own, ignore_errors: true}
    - {debug: {msg: "{{ token | mandatory | default(1) }}"}, register: late, ignore_errors: true}
    - copy:
        dest: out/r.txt
        mode: "0644"
        content: |
          {% for result in [plain, key, chain, indirect, nameless, own, late] %}
          {{ result.msg | regex_search('Mandatory variable .*not defined[.]|set the token') }}
          {% endfor %}
