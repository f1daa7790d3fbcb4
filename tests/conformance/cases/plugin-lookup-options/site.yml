- hosts: h1
  gather_facts: false
  vars: {late: "{{ rack | upper }}-{{ 'x' | quote }}", broken: "{{ never_defined }}"}
  roles: [own]
  tasks:
    - {debug: {var: item}, with_greet: [a, b], register: looped, vars: {greet_word: hi}}
    - {debug: {msg: "{{ lookup('greet', 'nobody') }}"}, register: raised, ignore_errors: true}
    - set_fact:
        seen:
          joined: "{{ lookup('greet', 'a', 'b') }}"
          listed: "{{ query('greet', 'a', word='ahoy') }}"
          looped: "{{ looped.results | map(attribute='item') | list }}"
          ignored: "{{ query('greet', 'nobody', errors='ignore') }}"
          raised: "{{ 'nobody to greet' in raised.msg }}!"
          line: "{{ line }}"
          racks: "{{ query('racks', 'racked') }}"
    - copy: {dest: out/seen.json, mode: "0644", content: "{{ seen | to_json }}"}
