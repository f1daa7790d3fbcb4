- hosts: all
  gather_facts: false
  tasks:
    - template: {src: a.j2, dest: "out/{{ item.0 }}", newline_sequence: "{{ item.1 }}", lstrip_blocks: "{{ item.0 == 'crlf' }}"}
      loop: [[crlf, '\r\n'], [cr, '\r']]
      vars: {unix: "a\nb", dos: "c\r\nd"}
