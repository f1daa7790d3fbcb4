- hosts: target
  gather_facts: false
  tasks:
    - ledger: {path: /srv/ledger, count: 1}
      check_mode: true
    - ledger: path=/srv/ledger count=2
      environment: {PLACE: here}
    - debug: var=ledger
    - ledger: {path: /tmp/of-nobody, count: 3}
      become: true
      become_user: nobody
    - debug: var=ledger.user
    - ledger: {path: /srv/other, count: 13, pin: open-sesame}
      register: refused
      ignore_errors: true
    - debug: var=refused.msg
    - ledger: {path: /srv/other, cont: 1}
      ignore_errors: true
    - community.general.git_config: {name: user.name, value: Tester, scope: system}
    - pam_limits: {domain: ops, limit_type: soft, limit_item: nofile, value: "4096"}
    - find: {paths: /srv, contains: count is 2, encoding: utf-8}
      register: found
    - debug: var=found.matched
