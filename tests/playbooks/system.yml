# The modules that change a system. It is run twice, by Ansible on one host and by muster on another.
- hosts: target
  become: true
  vars:
    key: ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIOMqqnkVzrm0SdG6UOoqKLsabgH5C9okWi0dh2l9GKJl
    facts: [distribution, distribution_version, distribution_major_version, distribution_release, os_family, pkg_mgr, service_mgr,
            system, kernel, architecture, processor_vcpus, memtotal_mb, user_id, user_dir, selinux, dns, virtualization_role, python_version]
  handlers:
    - {name: restart idle, service: {name: idle, state: restarted}}
  tasks:
    - debug: {msg: "{{ facts | map('extract', ansible_facts) }}"}
    - debug:
        msg: "{{ [ansible_default_ipv4.address == ansible_host, ansible_default_ipv4.netmask, ansible_default_ipv4.type, ansible_interfaces | length] }}"

    - group: {name: staffers, gid: 2000}
    - group: {name: daemons, system: true}
    - group: {name: absentees, state: absent}
    - user: {name: first, uid: 2001, group: staffers, groups: [daemons, ops], comment: The first, shell: /bin/sh, expires: 4102444800,
             password: "{{ 'secret' | password_hash('sha512', 'salt', rounds=5000) }}", password_expire_max: 90}
      register: first
    - user: {name: first, groups: plain, append: true, password_lock: true}
    - user: {name: second, system: true, create_home: false, home: /nowhere}
    - {user: {name: third, generate_ssh_key: true, ssh_key_type: ed25519, ssh_key_comment: own}, register: third}
    - user: {name: guarded, state: absent, remove: true}
    - {user: {name: fourth, group: absentees}, ignore_errors: true}
    - ansible.posix.authorized_key: {user: first, key: "{{ key }} one", key_options: 'from="10.0.0.1",no-pty'}
    - ansible.posix.authorized_key: {user: plain, key: "{{ key }}", comment: two, exclusive: true}
    - known_hosts: {name: peer, key: "peer {{ key }}", path: /etc/ssh/ssh_known_hosts}
    - getent: {database: passwd, key: first}
    - {command: id -un, become_user: third, register: other, changed_when: false, vars: {ansible_pipelining: true}}
    - debug: {msg: "{{ [first.home, first.uid, first.group, third.ssh_key_file, third.ssh_public_key.split()[2], getent_passwd, other.stdout] }}"}

    - cron: {name: nightly, job: /bin/true, hour: 3, minute: 0, user: first}
    - cron: {name: at boot, job: /bin/true, special_time: reboot}
    - cron: {name: gone, state: absent}
    - cron: {name: shared, job: /bin/true, user: root, cron_file: shared}
    - hostname: {name: renamed}
    - community.general.timezone: {name: Europe/Lisbon}
    - ansible.posix.sysctl: {name: net.ipv4.ip_forward, value: 1, sysctl_set: true, sysctl_file: /etc/sysctl.d/own.conf}
    - ansible.posix.mount: {path: /mnt/scratch, src: tmpfs, fstype: tmpfs, opts: size=1m, state: mounted}
    - ansible.posix.mount: {path: /mnt/bound, src: /srv, fstype: none, opts: bind, state: mounted}
    - ansible.posix.mount: {path: /mnt/later, src: tmpfs, fstype: tmpfs, state: present, boot: false}
    - {lineinfile: {path: /etc/fstab, line: "LABEL=old /mnt/never ext4 noauto 0 0"}}
    - ansible.posix.mount: {path: /mnt/never, src: /dev/other, state: absent}
    - iptables: {chain: OWN, chain_management: true}
    - iptables: {chain: OWN, protocol: tcp, source: "!10.0.0.0/8", destination_port: 81, ctstate: [NEW], jump: DROP, comment: no entry}
    - iptables: {chain: OWN, action: insert, protocol: udp, destination_ports: ["1", "5:9"], jump: ACCEPT}
    - iptables: {chain: FORWARD, policy: DROP}
    - iptables: {chain: INPUT, jump: OWN, state: absent}

    - copy: {dest: /etc/systemd/system/idle.service, content: "[Service]\nExecStart=/bin/sleep infinity\n[Install]\nWantedBy=multi-user.target\n"}
      notify: restart idle
    - {systemd_service: {name: idle, state: started, enabled: true, daemon_reload: true}, register: idle}
    - {systemd: {name: "{{ item }}"}, loop: [idle, no-such-unit], register: asked}
    - debug: msg="{{ asked.results | map(attribute='status.ActiveState') }}"
    - systemd: {name: cron, state: stopped, enabled: false}
    - systemd_service: {name: fstrim.service, masked: true}
    - {service: {name: no-such-unit, state: started}, ignore_errors: true}
    - service_facts:
    - debug: {msg: "{{ [idle.state, idle.enabled, idle.status.Id, services['idle.service'], services['cron.service'], services.ssh] }}"}

    - apt: {name: [socat, ipvsadm], update_cache: true}
    - apt: {update_cache: true, cache_valid_time: 3600}
    - package: {name: socat, state: latest}
    - apt: {name: ["curl>=7", libcurl4]}
    - {apt: {name: ipset}, check_mode: true}
    - {apt: {name: no-such-package}, ignore_errors: true, register: unknown}
    - apt: {name: conntrack, state: absent, purge: true}
    - dpkg_selections: {name: socat, selection: hold}
    - apt_repository: {repo: "deb [arch=amd64]  {{ mirror }}/apt/ ./", update_cache: false}
    - apt_repository: {repo: "deb-src {{ mirror }}/apt ./", filename: named, update_cache: false}
    - apt_repository: {repo: "deb http://nowhere.example/ stable main", state: absent}
    - deb822_repository: {name: Own Source, uris: "{{ mirror }}/apt", suites: ./, enabled: false, signed_by: "-----BEGIN KEY-----\n\nabc\n-----END KEY-----\n"}
    - apt_key: {file: /etc/apt/trusted.gpg.d/muster-lab.asc, keyring: /usr/share/keyrings/own.gpg}
    - package_facts:
    - debug: {msg: "{{ [unknown.msg, packages.socat[0].version, packages.socat[0].source, 'conntrack' in packages] }}"}

    - shell:
        creates: /srv/own-1.0-py3-none-any.whl
        cmd: |
          mkdir -p /tmp/wheel/own-1.0.dist-info && cd /tmp/wheel && touch own.py own-1.0.dist-info/RECORD
          printf 'Metadata-Version: 2.1\nName: own\nVersion: 1.0\n' >own-1.0.dist-info/METADATA
          printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' >own-1.0.dist-info/WHEEL
          zip -qr /srv/own-1.0-py3-none-any.whl .
          git init -q -b trunk /srv/origin && git -C /srv/origin -c user.name=n -c user.email=n@example.com commit -q --allow-empty -m one
    - pip: {name: own, version: "1.0", virtualenv: /opt/python, virtualenv_command: python3 -m venv, extra_args: --no-index -f /srv}
    - file: {path: /opt/unzipped, state: directory}
    - unarchive: {src: /srv/own-1.0-py3-none-any.whl, dest: /opt/unzipped, remote_src: true}
    - git: {repo: /srv/origin, dest: /opt/clone}
    - ansible.posix.synchronize: {src: tree/, dest: /opt/tree, delete: true, owner: false, group: false}
    - {get_url: {url: "{{ mirror }}/bin/runc.sha256", dest: /opt/sum}, register: got}
    - get_url: {url: "https://dl.k8s.io/release/v{{ kube_version }}/bin/linux/amd64/kubeadm.sha256", dest: /opt/}
    - {get_url: {url: "{{ mirror }}/bin/runc", dest: /opt/wrong, checksum: "sha1:{{ 'x' | hash('sha1') }}"}, ignore_errors: true}
    - {uri: {url: "{{ mirror }}/bin/runc.sha256", return_content: true}, register: page}
    - {uri: {url: "{{ mirror }}/apt", method: POST, body: {a: 1}, body_format: json, status_code: [301, 405]}, register: posted}
    - wait_for: {port: 81, state: stopped}
    - wait_for: {port: 81, state: drained}
    - wait_for_connection:
    - debug: {msg: "{{ [got.msg, got.status_code, page.content, page.content_type, page.redirected, posted.status] }}"}
