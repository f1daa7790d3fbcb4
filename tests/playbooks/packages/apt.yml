# Run by Ansible on one host and by muster on another. The packages are in apt-samples.sh.
- hosts: target
  become: true
  gather_facts: false
  vars:
    python: /usr/bin/python3
    module: apt
    reset: /usr/local/bin/apt-reset
    survey: >-
      dpkg-query -Wf '${binary:Package}=${Version}/${db:Status-Status}\n' | grep ^s- | grep -v not-installed | sed s,/installed,,;
      apt-mark showauto | sed -n 's/^s-/auto:&/p'
    orphan: apt-mark auto s-helper
    # Nothing listens on the host's own port 1.
    dead: deb [trusted=yes] http://127.0.0.1:1/ ./
    aptitude: ln -s /usr/bin/aptitude-curses /usr/local/bin/aptitude
    cases:
      - {name: install, args: {name: [s-web, s-needy]}}
      - {name: policy, args: {name: s-web, policy_rc_d: 101}, survey: "find /usr/sbin -name 'policy-rc.d*'"}
      - name: policy of the host
        args: {name: s-web, policy_rc_d: 101}
        prepare: echo 'exit 0' >/usr/sbin/policy-rc.d
        survey: cat /usr/sbin/policy-rc.d; find /usr/sbin -name 'policy-rc.d*' -print -delete
      - {name: unknown, args: {name: [s-web, s-nosuch]}, show: [msg]}
      - {name: trailing dash, args: {name: s-web-}, have: s-web-1.0-all, show: [msg]}
      - name: dead mirror
        args: {update_cache: true, update_cache_retries: 1, upgrade: dist}
        have: s-web-1.0-all
        prepare: echo '{{ dead }}' >/etc/apt/sources.list.d/dead.list
      - name: dead source
        module: apt_repository
        args: {repo: "{{ dead }}", update_cache_retries: 1}
        survey: ls /etc/apt/sources.list.d
      - {name: autoremove with update, args: {update_cache: true, autoremove: true}, have: s-helper-1.0-all, prepare: "{{ orphan }}"}
      - {name: autoremove with clean, args: {clean: true, autoremove: true}, have: s-helper-1.0-all, prepare: "{{ orphan }}"}
      - {name: autoremove with installed, args: {name: s-web, autoremove: true}, have: s-web-1.0-all s-helper-1.0-all, prepare: "{{ orphan }}"}
      - {name: autoremove with new, args: {name: s-web, autoremove: true, purge: true}, have: s-helper-1.0-all, prepare: "{{ orphan }}"}
      - {name: autoremove, args: {autoremove: true, purge: true}, have: s-helper-1.0-all, prepare: "{{ orphan }}"}
      - {name: now manual, args: {name: s-helper}, have: s-helper-1.0-all, prepare: "{{ orphan }}"}
      - {name: minimum unmet, args: {name: s-web>=3}, have: s-web-1.0-all, show: [msg]}
      - {name: minimum reached, args: {name: s-web>=1.1}, have: s-web-1.0-all}
      - {name: minimum met, args: {name: s-web>=1.1}, have: s-web-1.1-all}
      - {name: version beside installed, args: {name: [s-web, s-helper=1.0]}, have: s-web-1.0-all}
      - {name: version wildcard, args: {name: s-web=1.*}, have: s-web-1.0-all}
      - {name: version unknown, args: {name: s-web=7}, show: [msg]}
      - {name: downgrade refused, args: {name: s-web=1.0}, have: s-web-2.0-all}
      - {name: downgrade, args: {name: s-web=1.0, allow_downgrade: true}, have: s-web-2.0-all}
      - {name: latest, args: {name: [s-web, s-helper], state: latest}, have: s-web-1.0-all, check: true}
      - {name: only upgrade, args: {name: [s-web, s-helper], only_upgrade: true}, have: s-web-1.0-all}
      - {name: only upgrade latest, args: {name: [s-web, s-helper], only_upgrade: true, state: latest}, have: s-web-1.0-all}
      - {name: native, args: {name: s-library}, have: s-library-1.0-i386}
      - {name: native absent, args: {name: s-library, state: absent}, have: s-library-1.0-i386 s-library-1.0-amd64}
      - {name: foreign, args: {name: ["s-library:i386", "s-web:amd64"]}, have: s-library-1.0-amd64 s-web-1.0-all}
      - {name: wildcard, args: {name: [s-tool-*, s-w?b]}, have: s-web-1.0-all}
      - {name: foreign wildcard, args: {name: "s-lib*:i386"}}
      - {name: wildcard absent, args: {name: s-lib*, state: absent}, have: s-library-1.0-i386 s-library-1.0-amd64}
      - {name: wildcard unknown, args: {name: s-nosuch*, state: absent}, show: [msg]}
      - {name: star absent, args: {name: "*", state: absent}, check: true}
      - {name: virtual, args: {name: s-mta}}
      - {name: virtual installed, args: {name: s-mta}, have: s-mailer-1.0-all}
      - {name: other version absent, args: {name: s-web=2.0, state: absent}, have: s-web-1.0-all}
      - {name: absent, args: {name: s-web, state: absent, fail_on_autoremove: true}, have: s-web-1.0-all}
      - {name: purge, args: {name: s-web, state: absent, purge: true}, have: s-web-1.0-all, prepare: dpkg -r s-web}
      - {name: fixed, args: {state: fixed}, have: s-helper-1.0-all s-needy-1.0-all, prepare: dpkg -r --force-depends s-helper}
      - {name: upgrade, args: {upgrade: safe}, have: s-web-1.0-all s-helper-1.0-all, prepare: "{{ orphan }}"}
      - {name: aptitude, args: {upgrade: safe}, have: s-web-1.0-all s-helper-1.0-all, prepare: "{{ orphan }} && {{ aptitude }}"}
      - {name: aptitude idle, args: {upgrade: full}, have: s-web-2.0-all, prepare: "{{ aptitude }}"}
      - {name: deb, args: {deb: /srv/loose/s-own-1.0-all.deb}}
      - {name: deb with recommends, args: {deb: "file:///srv/loose/s-own-1.0-all.deb", install_recommends: true}}
      - {name: deb in check mode, args: {deb: /srv/loose/s-rival-1.0-all.deb}, check: true}
      - {name: deb installed, args: {deb: /srv/loose/s-rival-1.0-all.deb}, have: s-rival-1.0-all}
      - {name: deb older, args: {deb: /srv/loose/s-own-1.0-all.deb}, have: s-deep-1.0-all s-middle-1.0-all s-own-2.0-all, show: [msg]}
      - {name: deb conflict, args: {deb: /srv/loose/s-rival-1.0-all.deb}, have: s-web-1.0-all, show: [msg]}
      - {name: deb replaces, args: {deb: /srv/loose/s-heir-1.0-all.deb}, have: s-web-1.0-all}
      - {name: deb broken, args: {deb: /srv/loose/s-broken-1.0-all.deb}}
      - {name: deb forced, args: {deb: /srv/loose/s-broken-1.0-all.deb, force: true}}
      - name: source at a path
        module: apt_repository
        args: {repo: "deb http://lab.example/ a b # note", filename: /srv/elsewhere, mode: "0600", update_cache: false}
        survey: cat /srv/elsewhere.list; stat -c %a /srv/elsewhere.list
      - name: source named
        module: apt_repository
        args: {repo: "deb [arch=amd64] tor+http://lab.example/x a b", update_cache: false}
        show: [sources_added]
      - name: source known
        module: apt_repository
        args: {repo: "ppa:own/tools", codename: noble, update_cache: false}
        prepare: echo 'deb https://ppa.launchpadcontent.net/own/tools/ubuntu noble main' >/etc/apt/sources.list.d/own.list
      - {name: source type, module: deb822_repository, args: {name: own, uris: a, suites: b, types: rpm}, show: [msg]}
      - name: source with a key file
        module: deb822_repository
        args: {name: own, uris: "http://lab.example", suites: ./, components: [], signed_by: /etc/apt/trusted.gpg.d/muster-lab.asc}
        show: [repo, key_filename]
      - name: key server behind a proxy
        module: apt_key
        args: {id: "0X{{ key.stdout }}", keyserver: "hkp://127.0.0.1:1", keyring: /srv/keys.gpg}
        environment: {https_proxy: "http://127.0.0.1:8000"}
        prepare: touch /srv/keys.gpg
        show: [after, fp]
  tasks:
    - script: apt-samples.sh
    - copy: {src: apt-reset.sh, dest: "{{ reset }}", mode: "0755"}
    - copy: {src: key_proxy.py, dest: /srv/}
    - command: systemd-run python3 /srv/key_proxy.py
    - shell: "gpg --show-keys --with-colons /etc/apt/trusted.gpg.d/muster-lab.asc | awk -F: '/^fpr/ { print $10; exit }'"
      register: key
    - include_tasks: case.yml
      loop: "{{ cases | selectattr('name', 'search', only | default('')) }}"
      loop_control: {loop_var: case, label: "{{ case.name }}"}
    - command: "{{ reset }} s-web-1.0-all s-library-1.0-i386 s-rival-1.0-all"
      failed_when: false
    - package_facts: {manager: [APT, auto], strategy: all}
    - debug:
        msg: "CASE facts: {{ ansible_facts.packages | to_json(sort_keys=true) | hash('sha1') }}
          {{ ansible_facts.packages | dict2items | selectattr('key', 'match', 's-') | items2dict | to_json(sort_keys=true) }}"
