- hosts: all
  gather_facts: false
  tasks:
    - template: {src: sub/a.j2, dest: out/a}
      vars: {team: ops, ansible_managed: hidden}
    - template: {src: plain.j2, dest: out/plain}
    - copy: {dest: out/lookup, content: "{{ lookup('template', 'sub/a.j2') }}"}
      vars: {team: dev}
