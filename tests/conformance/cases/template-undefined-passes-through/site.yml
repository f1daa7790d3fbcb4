- hosts: all
  gather_facts: false
  vars: {ports: {web: {http: 80}}, names: [a], late: {timedout: {period: 3}}}
  tasks:
    - {debug: {msg: "{{ ports[absent] | default(1) }}"}, ignore_errors: true}
    - {debug: {msg: "{{ absent | extract(ports) | default(1) }}"}, ignore_errors: true}
    - {debug: {msg: "{{ 'web' | extract(absent) }}"}, ignore_errors: true}
    - {debug: {msg: "{{ absent | map('upper') | default([]) }}"}, ignore_errors: true}
    - copy:
        dest: out/r.txt
        mode: "0644"
        content: |
          more keys {{ 'web' | extract(absent, 'http') | default(1) }} {{ 'db' | extract(ports, ['a', 'b']) | d(2) }}
          mapped {{ names | map('extract', absent) | map('default', 3) }}
          selected {{ names | map('extract', absent) | select('defined') }}
          index {{ names[absent] | default(4) }}
          others {{ absent | attr('a') | d(5) }} {{ absent | from_yaml | d(6) }} {{ absent | from_yaml_all | d(7) }}
          items {{ absent | items }}
          period {{ late is timedout }} {{ ports is timedout }}
