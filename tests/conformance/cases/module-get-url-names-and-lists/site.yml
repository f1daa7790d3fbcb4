- hosts: all
  gather_facts: false
  ignore_errors: true
  vars: {base: "http://127.0.0.1:{{ port.stdout }}"}
  tasks:
    - {command: python3 server.py, register: port}
    - get_url: {url: "{{ base }}/tool", dest: out/checked, checksum: "sha256:{{ base }}/sums", mode: "0644"}
    - get_url: {url: "{{ base }}/tool", dest: out/, mode: "0644"}
    - {get_url: {url: "{{ base }}/absent", dest: out/absent}, register: absent}
    - copy: {dest: out/seen.txt, content: "{{ absent.status_code }} {{ absent.msg }}"}
    - uri: {url: "{{ base }}/stop"}
