- hosts: all
  gather_facts: false
  vars:
    memory: 3900
    from_windows: "first\r\nsecond\r\n\r\nthird\rfourth\ffifth\r\n"
  tasks:
    - copy:
        dest: "{{ out }}/results"
        content: |
          {{ '%dm' | format(memory * 0.75) }} {{ '%03d %i %s' % (2.9, -2.9, 2.9) }} {{ '%(a)d %(a)s%%' % {'a': 1.5} }}
          {{ ['0x1F', '-0o17', '0B11', '12', '012', '1.5', 'x', 7] | map('int', base=0) | list }}
          {{ ['-0x1f', '+ff', '0b1'] | map('int', base=16) | list }}
          {{ from_windows | indent(2) | to_json }}
