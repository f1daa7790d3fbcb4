- hosts: web
  gather_facts: false
  tasks:
    - name: items
      ping:
        data: "{{ item }}"
      loop: [one, two]
    - name: some skipped
      debug:
        msg: "{{ item.name }}"
      loop: [{name: one, wanted: true}, {name: two, wanted: false}]
      when: item.wanted
    - name: a variable for each item
      debug:
        var: item
      loop: [1]
    - name: all skipped
      ping:
      loop: [one]
      when: false
    - name: no items
      ping:
      loop: []
    - name: labelled and delegated
      ping:
      changed_when: true
      delegate_to: helper
      loop: [{name: one}]
      loop_control:
        label: "{{ item.name }}"
    - name: one fails
      assert:
        that: item == 'one'
      loop: [one, two]
      ignore_errors: true
    - name: secret items
      ping:
      loop: [hunter2]
      no_log: true
    - name: retried
      ping:
      register: answer
      until: answer.attempts == 3
      retries: 5
      delay: 0
    - name: retried in vain
      ping:
      until: false
      retries: 1
      delay: 0
      ignore_errors: true
