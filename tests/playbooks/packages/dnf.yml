# Run by Ansible on one Red Hat stand-in and by muster on another. The packages are in tests/lab/guest/redhat-samples.
- hosts: target
  become: true
  vars:
    python: /usr/libexec/platform-python
    ansible_python_interpreter: "{{ python }}"
    module: dnf
    reset: /usr/local/bin/dnf-reset
    survey: rpm -qa --qf '%{NAME}-%{VERSION}\n' | grep -v ^gpg-pubkey | sort
    loose: "{{ mirror }}/rpm-samples/loose"
    cases:
      - {name: signed metadata, args: {name: '*', state: latest, update_only: true}, have: web-1.0}
      - {name: install, args: {name: "web, needy"}, show: [results, msg]}
      - {name: installed, args: {name: web}, have: web-1.0, show: [results, msg]}
      - {name: check mode, args: {name: [web, needy], state: latest}, have: web-1.0, check: true, show: [results, msg]}
      - {name: one unknown, args: {name: [web, nosuch], state: latest}, have: web-1.0, show: [failures, msg]}
      - {name: spaces, args: {name: web logger}}
      - {name: unsigned URL, args: {name: "{{ loose }}/unvouched-1.0.rpm"}}
      - {name: unsigned file, args: {name: /srv/own.rpm}, prepare: "curl -fso /srv/own.rpm {{ loose }}/unvouched-1.0.rpm"}
      - {name: unsigned allowed, args: {name: "{{ loose }}/unvouched-1.0.rpm", disable_gpg_check: true}}
      - {name: unsigned in repository, args: {name: stranger}}
      - {name: unchecked repository, args: {name: stranger}, prepare: echo gpgcheck=0 >>/etc/yum.repos.d/samples.repo}
      - {name: signed URL, args: {name: "{{ loose }}/vouched-2.0.rpm"}, have: vouched-1.0}
      - {name: same URL, args: {name: "{{ loose }}/vouched-2.0.rpm"}, have: vouched-2.0}
      - {name: older file allowed, args: {name: "{{ loose }}/vouched-1.0.rpm", allow_downgrade: true}, have: vouched-2.0}
      - {name: file for update only, args: {name: "{{ loose }}/vouched-1.0.rpm", update_only: true}}
      - {name: older file, args: {name: "{{ loose }}/vouched-1.0.rpm"}, have: vouched-2.0}
      - {name: newer file for update only, args: {name: "{{ loose }}/vouched-2.0.rpm", update_only: true}, have: vouched-1.0}
      - {name: dependency goes down, args: {name: core-devel-1.0}, have: core-2.0}
      - {name: newer stays, args: {name: [web-1.0, logger]}, have: web-2.0}
      - {name: downgrade, args: {name: web-1.0, allow_downgrade: true}, have: web-2.0}
      - {name: comparison absent, args: {name: logger < 2, state: absent}, have: logger-1.0}
      - {name: comparison not absent, args: {name: logger < 2, state: absent}, have: logger-2.0}
      - {name: comparison met, args: {name: logger >= 1}, have: logger-1.0}
      - {name: comparison unmet, args: {name: logger >= 2}, have: logger-1.0}
      - {name: comparison below, args: {name: logger < 2}, have: logger-2.0}
      - {name: comparison latest, args: {name: logger >= 1, state: latest}, have: logger-1.0}
      - {name: update only, args: {name: [web, logger], update_only: true}, have: logger-1.0}
      - {name: update only latest, args: {name: [web, logger], update_only: true, state: latest}, have: logger-1.0}
      - {name: swap, args: {name: fetcher, allowerasing: true}, have: fetcher-minimal-1.0}
      - {name: conflict, args: {name: fetcher}, have: fetcher-minimal-1.0}
      - {name: namesake absent, args: {name: fetcher, state: absent}, have: fetcher-minimal-1.0}
      - {name: provider, args: {name: [mta, /opt/samples/web]}, have: mailer-1.0 web-1.0}
      - {name: provider absent, args: {name: mta, state: absent}, have: mailer-1.0}
      - {name: wildcard, args: {name: tool-*}, have: tool-one-1.0}
      - {name: wildcard installed, args: {name: tool-*}, have: tool-one-1.0 tool-two-1.0}
      - {name: wildcard absent, args: {name: tool-*, state: absent}, have: tool-one-1.0 web-1.0}
      - {name: security, args: {name: '*', state: latest, security: true}, have: patched-1.0 web-1.0}
      - {name: excluded, args: {name: '*', state: latest, exclude: "we*,nosuch"}, have: logger-1.0 web-1.0}
      - {name: excludes off, args: {name: web, disable_excludes: all}, prepare: echo exclude=web >>/etc/dnf/dnf.conf}
      - {name: download, args: {name: web, download_only: true, download_dir: /srv/out}, survey: ls /srv/out, show: [results]}
      - {name: weak, args: {name: needy, install_weak_deps: false}}
      - {name: skip broken, args: {name: [web, broken], skip_broken: true}}
      - {name: unknown repository, args: {name: web, enablerepo: nosuch, disablerepo: "none*"}}
      - {name: repository off, args: {name: web, disablerepo: "sam*"}}
      - {name: dependants go, args: {name: helper, state: absent}, have: helper-1.0 needy-1.0}
      - {name: dependants erased, args: {name: helper, state: absent, allowerasing: true}, have: helper-1.0 needy-1.0}
      - {name: no autoremove, args: {name: needy, state: absent}, prepare: dnf install -qy needy}
      - {name: autoremove, args: {autoremove: true}, prepare: dnf install -qy needy && rpm -e needy}
      - {name: autoremove with present, args: {name: web, state: present, autoremove: true}}
      - {name: cache only, args: {update_cache: true, autoremove: true}, prepare: dnf install -qy needy && rpm -e needy, show: [msg]}
      - {name: group, args: {name: "@Sample Tools"}}
      - {name: group installed, args: {name: "@tools"}, prepare: dnf install -qy @tools}
      - {name: group latest, args: {name: "@tools", state: latest}, prepare: dnf install -qy @tools && dnf downgrade -qy tool-one}
      - {name: group absent, args: {name: "@Sample Tools", state: absent}, prepare: dnf install -qy @tools}
      - {name: unknown group absent, args: {name: "@nosuch", state: absent}}
      - {name: module, args: {name: "@runtime:1/common"}}
      - name: module absent
        args: {name: "@runtime:1/common", state: absent}
        prepare: dnf install -qy @runtime:1/common || true
        survey: grep -hs ^state /etc/dnf/modules.d/* || true
      - {name: other root, args: {name: web, installroot: /srv/out, releasever: "9"}, survey: ls /srv/out/opt/samples}
      - {name: list repositories, args: {list: repos}, show: [results]}
      - {name: list installed, args: {list: installed}, have: web-1.0, show: [results]}
      - {name: list updates, args: {list: updates}, have: web-1.0, show: [results]}
      - {name: package, module: package, args: {name: web}}
      - name: repository file
        module: yum_repository
        args: {name: own, description: Own, baseurl: [a, b], enabled: false, ip_resolve: 4, reposdir: /srv/out}
        prepare: mkdir /srv/out && printf '[own] ; note\nName:Own\nbaseurl=a\n b\nenabled=0\nip_resolve=4' >/srv/out/own.repo
        survey: cat /srv/out/own.repo
      - name: repository not in file
        module: yum_repository
        args: {name: own, state: absent, reposdir: /srv/out}
        prepare: "mkdir /srv/out && printf '# kept' >/srv/out/own.repo"
        survey: cat /srv/out/own.repo
  tasks:
    - copy: {src: dnf-reset.sh, dest: "{{ reset }}", mode: "0755"}
    - include_tasks: case.yml
      loop: "{{ cases | selectattr('name', 'search', only | default('')) }}"
      loop_control: {loop_var: case, label: "{{ case.name }}"}
