- name: Every kind of result
  hosts: web
  gather_facts: false
  tasks:
    - name: ok
      ping:
    - name: changed
      command: echo hello
    - name: skipped on one host
      ping:
        data: here
      when: inventory_hostname == 'a'
    - debug:
        msg: "two\nlines, é and <&>"
    - name: a variable
      debug:
        var: group_names
    - name: a fact
      set_fact:
        colours: {sky: blue, grass: [green, 2]}
    - name: ignored
      shell: echo out; echo more; echo err >&2; exit 3
      ignore_errors: true
    - block:
        - name: rescued
          fail:
            msg: on purpose
      rescue:
        - name: the rescue
          assert:
            that: true
    - name: delegated
      ping:
      delegate_to: helper
    - name: secret
      command: echo hunter2
      no_log: true
    - name: failed on one host
      fail:
        msg: b stops here
      when: inventory_hostname == 'b'
    - name: the last
      ping:
