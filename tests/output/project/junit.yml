- name: Tests
  hosts: a
  gather_facts: false
  tasks:
    - name: TEST passes
      ping:
    - name: TEST changes
      ping:
      changed_when: true
    - name: TEST fails, an EXPECTED FAILURE
      fail:
        msg: expected
      ignore_errors: true
    - name: TOGGLE RESULT
      ping:
    - name: ignored
      fail:
        msg: ignored
      ignore_errors: true
