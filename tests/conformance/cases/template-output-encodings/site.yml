- hosts: all
  gather_facts: false
  tasks:
    - template: {src: a.j2, dest: "out/{{ item.0 }}", output_encoding: "{{ item.0 }}"}
      vars: {text: "{{ item.1 }}"}
      loop:
        - [cp1252, "€ “é”"]
        - [latin-1, é]
        - [ISO-8859-15, €]
        - [iso8859_2, łč]
        - [cp1251, привет]
        - [koi8-r, привет]
        - [cp949, 한국어]
        - [gbk, 中文]
        - [utf-16, é]
        - [utf-8-sig, é]
    - template: {src: a.j2, dest: out/lacking, output_encoding: "{{ item }}"}
      vars: {text: "€ 日"}
      loop: [latin-1, cp1252, ascii, no-such]
      ignore_errors: true
    - replace: {path: out/cp1252, regexp: '“(\w)”', replace: '«\1è»', encoding: windows-1252}
    - replace: {path: out/utf-16, regexp: é, replace: ü, encoding: utf-16}
    - replace: {path: out/latin-1, regexp: '^\w$', replace: word, encoding: latin1}
    - find: {paths: out, patterns: cp1251, contains: при, encoding: cp1251}
      register: found
    - copy:
        dest: out/r.json
        mode: "0644"
        content: |
          {{ found.matched }}
