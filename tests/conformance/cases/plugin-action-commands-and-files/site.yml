- hosts: all
  gather_facts: false
  vars: {word: hello}
  tasks:
    - {deliver: {text: "{{ item }}", dest: "out/{{ item }}.txt"}, loop: [one, three], notify: delivered}
    - {deliver: {text: checked, dest: out/checked.txt}, check_mode: true, register: checked}
    - {deliver: {text: skip, dest: out/none}, register: skipped}
    - {deliver: {text: fail, dest: out/none}, register: failed, ignore_errors: true}
    - {deliver: {dest: out/none}, register: incomplete, ignore_errors: true}
    - shout: {src: word.j2, dest: out/word.txt, mode: "0644"}
    - copy:
        dest: out/seen.json
        mode: "0644"
        content: "{{ [delivered_bytes, only_checked, checked.changed, skipped is skipped, failed.msg[-22:], 'text' in incomplete.msg] | to_json }}"
  handlers:
    - {name: delivered, copy: {dest: out/handler.txt, mode: "0644", content: ran}}
