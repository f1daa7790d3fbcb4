- hosts: all
  gather_facts: false
  vars: {n: 3, keys: {in: 1, if: 2}}
  tasks:
    - copy:
        dest: "{{ out }}/numbers"
        content: |
          {{ +2.5 }} {{ [+n, -n, 1 + +n, 1 - +n, 2 * +n] }} {{ +true }} {{ +n | abs }} {{ +2 ** 2 }}
          {{ +1 if +n else +2 }} {{ (n) + 1 }} {{ [n][0] + 1 }} {{ keys.in + keys.if + 1 }} {{ 'a' + 'b' }}
          {% set m = +n %}{% if +m > +2 %}{{ range(+1, +3) | list }}{% endif %}.
    - debug: {msg: "{{ +'text' }}"}
      ignore_errors: true
