- hosts: all
  gather_facts: false
  vars: {port: 80}
  tasks:
    - template: {src: a.j2, dest: out/r.txt, mode: "0644"}
    - copy: {dest: out/inline.txt, mode: "0644", content: "a\u00a0{{\u00a0port\u2009+\u30001\u00a0}}"}
      when: "port\u00a0==\u00a080"
