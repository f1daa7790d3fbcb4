- hosts: all
  gather_facts: false
  vars: {town: Besançon}
  tasks:
    - template: {src: latin1.j2, dest: out/latin1, mode: "0644"}
    - template: {src: marked.j2, dest: out/marked, mode: "0644"}
    - copy: {content: "{{ lookup('file', 'latin1.txt') }}", dest: out/looked-up, mode: "0644"}
    - copy: {content: "{{ lookup('file', 'utf16.txt') }}", dest: out/wide, mode: "0644"}
    - copy: {content: "{{ lookup('template', 'latin1.j2') }}", dest: out/rendered, mode: "0644"}
    - shell: cd out && od -An -tx1 latin1 marked looked-up wide rendered && rm latin1 marked looked-up wide rendered
      register: bytes
    - copy:
        dest: out/r.txt
        mode: "0644"
        content: |
          {{ bytes.stdout }}
          {{ lookup('file', 'latin1.txt') | b64encode }} {{ lookup('file', 'latin1.txt') | hash }}
          {{ lookup('file', 'latin1.txt') | to_json }} {{ lookup('file', 'latin1.txt') | length }}
          {{ [lookup('file', 'latin1.txt')] }}
