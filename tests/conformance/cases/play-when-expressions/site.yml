- hosts: all
  gather_facts: false
  vars: {big: true, small: false, names: [a, b]}
  tasks:
    - {debug: , register: a, when: false if big else true}
    - {debug: , register: b, when: true if small}
    - {debug: , register: c, when: true if big}
    - {debug: , register: d, when: "absent if small else 'a' in names"}
    - {debug: , register: e, when: "small if small else small if small else big"}
    - {debug: , register: f, when: "not (true if small)"}
    - {debug: , register: g, changed_when: true if big else false, failed_when: small if big else true}
    - {assert: {that: "names | length == 2 if big else false"}}
    - {debug: , until: true if big else false, retries: 1, delay: 0}
    - {debug: , when: absent if big else true, ignore_errors: true}
    - copy:
        dest: out/r.txt
        mode: "0644"
        content: |
          skipped {{ [a, b, c, d, e, f] | map(attribute='skipped', default=false) | join(' ') }}
          changed {{ g.changed }}
          joined {{ ['a', 'b' if small, 'c'] | join('-') }} {{ ['a', 'b' if small, 'c'] | select | join('-') }}
          text <{{ ('b' if small) | upper }}{{ ('b' if small) | trim }}{{ ('b' if small) | string }}>
          length {{ ('b' if small) | length }} {{ (names if small) | list }}
          or {{ ('b' if small) or 'c' }} {{ ('b' if small) | default('d') }} {{ ('b' if small) | ternary(1, 2) }}
          loop <{% for name in (names if small) %}{{ name }}{% endfor %}>
