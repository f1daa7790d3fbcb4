- hosts: a
  gather_subset: ['!all', '!min']
  tasks:
    - name: quiet
      assert:
        that: true
        quiet: true
    - name: only with -v
      debug:
        msg: verbose
        verbosity: 1
