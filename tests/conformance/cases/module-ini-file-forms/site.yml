- hosts: all
  gather_facts: false
  tasks:
    - copy: {dest: "out/{{ item.0 }}", content: "{{ item.1 }}"}
      loop:
        - [crlf, "[s]\r\na = 1\r\n"]
        - [crlf-same, "[s]\r\na = 1\r\n"]
        - [marked, "\ufeff[s]\na = 1\n"]
        - [bare, "[s]\na = 1\nb\nb = 2\n"]
        - [target, "[s]\na = 1\n"]
        - [kept, "[s]\na = 1\n"]
        - [indented, "[s]\n   read only = yes\n#hash = 1\n"]
      loop_control: {label: "{{ item.0 }}"}
    - community.general.ini_file: {path: out/crlf, section: s, option: a, value: 2}
    - community.general.ini_file: {path: out/crlf-same, section: s, option: a, value: 1}
    - community.general.ini_file: {path: out/marked, section: s, option: a, value: 1}
    - community.general.ini_file: {path: out/bare, section: s, option: a, value: 2, allow_no_value: true}
    - community.general.ini_file: {path: out/bare, section: s, option: b, allow_no_value: true}
    - community.general.ini_file: {path: out/indented, section: s, option: "   read only", value: "no"}
    - community.general.ini_file: {path: out/indented, section: s, option: "#hash", value: 2}
    - file: {path: "out/{{ item }}", src: target, state: link}
      loop: [replaced, followed]
    - community.general.ini_file: {path: out/replaced, section: s, option: b, value: 2}
    - community.general.ini_file: {path: out/followed, section: s, option: c, value: 3, follow: true, mode: "0600"}
    - community.general.ini_file: {path: out/kept, section: s, option: a, values: []}
      ignore_errors: true
    - community.general.ini_file: {path: out/kept, section: s, option: a, value: 2, section_has_values: [{name: a}]}
      ignore_errors: true
    - community.general.ini_file:
        path: out/peers
        section: peer
        option: ip
        value: b
        exclusive: false
        allow_no_value: true
        section_has_values: [{option: flag}, {option: ip, value: a}]
