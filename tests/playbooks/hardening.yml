# The modules that hardening roles use most. hardening.sh prints the outcome.
- hosts: target
  become: true
  gather_facts: false
  tasks:
    - {file: {path: "/srv/{{ item }}", state: directory, mode: "0755"}, loop: [keys, shared/inner, pam, diverted]}
    - copy: {dest: "/srv/{{ item.key }}", content: "{{ item.value }}", force: false, mode: "0644"}
      loop: "{{ files | dict2items }}"
      vars:
        files:
          shared/inner/file: ""
          diverted/one: packaged
          diverted/two: packaged
          diverted/two.distrib: in the way
          keys/broken: no key
          pam/login: |
            #%PAM-1.0
            auth	[success=1 default = ignore]  pam_unix.so   nullok try_first_pass
            auth requisite pam_deny.so
            @include common-session

            -session optional pam_systemd.so
            session optional pam_motd.so motd=/run/motd
            session optional pam_motd.so noupdate
            password required pam_pwquality.so retry=3 minlen=8
    - block: &limits
        - pam_limits: "{{ {'domain': '*', 'limit_type': 'soft'} | combine(item) }}"
          loop:
            - {limit_item: nofile, value: 4096}
            - {limit_item: nofile, value: 1024, use_max: true}
            - {limit_item: nofile, value: 2048, use_min: true}
            - {limit_item: memlock, value: unlimited, dest: /srv/limits.conf}
            - {limit_item: memlock, value: 64, use_max: true, dest: /srv/limits.conf}
            - {limit_item: nice, value: -5, limit_type: "-", domain: "@ops", comment: for ops}
        - {pam_limits: {domain: a, limit_type: hard, limit_item: nice, value: 20}, ignore_errors: true}
      check_mode: true
    - block: *limits

    - pamd: "{{ {'name': 'login', 'path': '/srv/pam'} | combine(item.0, item.1) }}"
      register: rules
      vars:
        unix: {type: auth, control: "[success=1 default=ignore]", module_path: pam_unix.so}
        quality: {type: password, control: required, module_path: pam_pwquality.so}
        faillock: {new_type: auth, new_control: required, new_module_path: pam_faillock.so}
      loop:
        - ["{{ unix }}", "{{ faillock | combine({'state': 'before', 'module_arguments': 'preauth deny=3'}) }}"]
        - ["{{ unix }}", "{{ faillock | combine({'state': 'after', 'new_control': '[default=die]'}) }}"]
        - ["{{ unix }}", {state: args_absent, module_arguments: [nullok]}]
        - ["{{ quality }}", {state: args_present, module_arguments: "minlen=14 enforce_for_root"}]
        - ["{{ quality }}", {new_control: requisite}]
        - [{type: session, control: optional, module_path: pam_motd.so}, {state: absent}]
        - [{type: -session, control: optional, module_path: pam_systemd.so}, {module_arguments: "a=1 [b=c d]"}]
    - pamd: {name: login, path: /srv/pam, type: auth, control: requisite, module_path: pam_deny.so, new_control: oops}
      ignore_errors: true

    - block: &acls
        - acl: "{{ {'path': '/srv/shared', 'state': 'present'} | combine(item) }}"
          register: acls
          loop:
            - {etype: user, entity: daemon, permissions: rX, recursive: true}
            - {entry: "default:group:adm:rw-"}
            - {etype: other, permissions: "-", default: true}
            - {entry: "u:bin:rwx", recalculate_mask: no_mask}
            - {etype: user, entity: bin, state: absent}
            - {state: query}
        - {acl: {path: /srv/shared, etype: user, entity: stranger, permissions: r, state: present}, ignore_errors: true}
      check_mode: true
    - block: *acls

    - {community.general.dpkg_divert: {path: /srv/diverted/two, rename: true}, ignore_errors: true}
    - community.general.dpkg_divert: "{{ item }}"
      register: diversions
      loop:
        - {path: /srv/diverted/one, rename: true}
        - {path: /srv/diverted/one, rename: true, holder: own, divert: /srv/diverted/one.own}
        - {path: /srv/diverted/one, rename: true, state: absent}
        - {path: /srv/diverted/one, state: absent}
        - {path: /srv/diverted/two, rename: true, force: true}
        - {path: /srv/diverted/three}

    - openssh_keypair: "{{ item }}"
      register: keys
      loop:
        - {path: /srv/keys/a, type: ed25519, comment: first}
        - {path: /srv/keys/a, type: ed25519, comment: second, owner: daemon}
        - {path: /srv/keys/a, type: ecdsa, regenerate: never}
        - {path: /srv/keys/b, size: 1024}
        - {path: /srv/keys/b, size: 2048, mode: "0400"}
        - {path: /srv/keys/c, type: ed25519}
        - {path: /srv/keys/c, state: absent}
    - {openssh_keypair: {path: /srv/keys/a, type: ecdsa, regenerate: fail}, ignore_errors: true}
    - {openssh_keypair: {path: /srv/keys/broken, type: ed25519}, ignore_errors: true}
    - file: {path: /srv/keys/b.pub, state: absent}
    - openssh_keypair: {path: /srv/keys/b, size: 2048}

    - block: &firewall
        - ufw: "{{ item }}"
          loop:
            - {rule: limit, port: 2222, proto: tcp, comment: the other ssh}
            - {rule: allow, port: 22, proto: tcp}
            - {rule: allow, src: 192.0.2.0/24, to_port: "6443", proto: tcp}
            - {rule: deny, src: "2001:db8::/32", log: true}
            - {rule: reject, src: 198.51.100.1, insert: 0, insert_relative_to: first-ipv4}
            - {rule: allow, direction: in, interface: lo}
            - {rule: allow, route: true, interface_in: eth0, interface_out: eth1}
            - {rule: allow, name: OpenSSH, delete: true}
            - {default: allow, direction: outgoing}
            - {logging: "off"}
            - {state: enabled, policy: allow}
      check_mode: true
    - block: *firewall

    - block: &ports
        - seport: "{{ {'proto': 'tcp', 'setype': 'http_port_t', 'ignore_selinux_state': true, 'reload': false} | combine(item) }}"
          loop:
            - {ports: "80,18080-18081"}
            - {ports: [18080-18081], state: absent, proto: udp}
            - {ports: [22], local: true}
        - {seport: {ports: 1, proto: tcp, setype: http_port_t}, ignore_errors: true}
      check_mode: true
    - block: *ports

    - copy:
        dest: /srv/seen
        content: |
          {{ rules.results | map(attribute='change_count') | list }}
          {{ acls.results | map(attribute='acl') | list }}
          {{ diversions.results | map(attribute='diversion') | map('dictsort') | list }}
          {% for key in keys.results %}
          {{ [key.size, key.type, key.comment, key.fingerprint | length, key.public_key | length] }}
          {% endfor %}
