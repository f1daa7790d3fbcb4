- hosts: all
  gather_facts: false
  ignore_errors: true
  tasks:
    - {name: The delay counts against the timeout, wait_for: {path: site.yml, delay: 2, timeout: 1}}
    - wait_for: {path: site.yml, exclude_hosts: [127.0.0.1]}
    - wait_for: {path: site.yml, active_connection_states: [LISTEN]}
    - {command: python3 slow.py, register: port}
    - name: A greeting may take longer than connect_timeout
      wait_for: {port: "{{ port.stdout }}", search_regex: ready, connect_timeout: 1, timeout: 20}
