- hosts: all
  gather_facts: false
  roles: [own]
  tasks:
    - {debug: {msg: "{{ missing | needs_text }}"}, register: undefined, ignore_errors: true}
    - {debug: {msg: "{{ 1 | needs_text }}"}, register: raised, ignore_errors: true}
    - set_fact:
        seen:
          kinds: "{{ (nested.a + [nested, nested.a, day]) | map('kind') | list }}"
          same: "{{ nested.a | same }}"
          key: "{{ (nested | same)[7] }}"
          day: "{{ (day | same).year | string }}!"
          untrusted: "{{ untrusted | same }}"
          secret: "{{ secret | backwards }}"
          variable: "{{ 'inventory_hostname' | variable }}"
          upper: "{{ 'é' | upper_through_jinja }}"
          pairs: "{{ 3 | pairs | map('last') | list }}"
          large: "{{ 0 | large }}!"
          defaulted: "{{ missing | same | default('none') }}"
          role: "{{ from_role }}"
          failures: "{{ [undefined is failed, 'missing' in undefined.msg, raised is failed] }}"
    - copy: {dest: out/seen.json, mode: "0644", content: "{{ seen | to_json }}"}
