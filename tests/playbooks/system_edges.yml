# The system modules on hosts that are not in their usual state. Ansible runs it on one host, and muster on another.
- hosts: target
  become: true
  gather_facts: false
  vars:
    one: ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIOMqqnkVzrm0SdG6UOoqKLsabgH5C9okWi0dh2l9GKJl
    two: ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAfuCHKVTjquxvt6CM6tdG4SLp1Btn/nOeHHE5UOzRdf
  tasks:
    - script: system_edges_setup.sh "{{ one }}" "{{ two }}"
      args: {creates: /srv/edges}
      register: first_run

    - name: A mount that fstab does not list stays
      ansible.posix.mount: {path: /mnt/unlisted, state: absent}
    - ansible.posix.mount: {path: /mnt/listed, state: absent}
    - {ansible.posix.mount: {path: /mnt/full, state: absent}, ignore_errors: true}
    - ansible.posix.mount: {path: /mnt/bucket, src: "s3fs#bucket", fstype: fuse, boot: false, state: present}
      register: bucket
    - ansible.posix.mount: {path: /mnt/bound, src: /srv/edges/new, fstype: none, opts: bind, state: mounted}
      # Ansible does not recognize the second of two bind mounts, and would add a third.
      when: first_run is changed
    - ansible.posix.mount: {path: /mnt/stubborn, src: own, fstype: stubborn, opts: size=2m, state: mounted}
    - {ansible.posix.mount: {path: /mnt/bucket, state: remounted}, ignore_errors: true}
    - {ansible.posix.mount: {path: /mnt/a/b, src: /dev/none, fstype: ext4, state: mounted}, ignore_errors: true}
    - ansible.posix.mount: {path: /mnt/brief, src: own, fstype: tmpfs, state: ephemeral}
    - ansible.posix.mount: {path: /mnt/brief, src: own, fstype: tmpfs, state: ephemeral}
    - ansible.posix.mount: {path: none, src: /dev/swap1, fstype: swap, state: absent}
    - ansible.posix.mount: {path: /mnt/short, state: absent_from_fstab}

    - ansible.posix.sysctl: {name: net.ipv4.ip_forward, value: true, sysctl_file: /srv/edges/sysctl.conf, reload: false}
    - ansible.posix.sysctl:
        {name: net.ipv4.ip_default_ttl, value: many, sysctl_file: /srv/edges/sysctl.conf, sysctl_set: true}
      ignore_errors: true
    - ansible.posix.sysctl: {name: no.such.key, value: 1, sysctl_file: /srv/edges/lacking.conf, ignoreerrors: true}

    - name: Digits are a name, not the ID of another account
      user: {name: "4000", comment: taken}
      check_mode: true
    - group: {name: "4000", state: absent}
    - user: {name: aged, password_lock: true}
    - {user: {name: aged, group: ""}, ignore_errors: true}
    - user: {name: aged, generate_ssh_key: true, ssh_key_type: ed25519}
    - name: The order of options and the space in a comment are no change
      ansible.posix.authorized_key: {user: aged, key: "{{ one }} a comment", key_options: "no-pty,no-user-rc"}
    - ansible.posix.authorized_key:
        {user: plain, key: "{{ two }} first\n{{ two }} second", path: /srv/edges/keys, manage_dir: false}
      register: keys
    - known_hosts: {name: clear, key: "clear {{ one }}", hash_host: true, path: /srv/edges/hashed_hosts}
    - known_hosts: {name: w1.example.org, state: absent, path: /srv/edges/known_hosts}
    - known_hosts: {name: "[port]:22", key: "[port]:22 {{ two }}", path: /srv/edges/known_hosts}

    - cron: {name: left, state: absent, user: nosuch}
    - {cron: {name: early, job: /bin/true, user: nosuch}, check_mode: true}
    - cron: {name: twice, state: absent, cron_file: edges}
    - cron: {name: again, job: /bin/new, user: root, cron_file: edges}
    - cron: {name: SHELL, env: true, state: absent, cron_file: edges, user: root}
    - cron: {name: ONLY, env: true, state: absent, cron_file: variable, user: root}

    - iptables: {chain: OUTPUT, uid_owner: "4000", gid_owner: "4000", reject_with: icmp-host-prohibited}
      register: rule
    - iptables: {chain: MISSING}
    - {iptables: {chain: INPUT, jump: DROP, log_prefix: own, state: absent}, ignore_errors: true}

    - systemd_service: {name: "many@.service", masked: true}
    - systemd_service: {name: briefly.service, masked: true}
    - {systemd_service: {name: invalid.service, state: stopped}, ignore_errors: true}
    - service: {name: ssh, state: started, use: service, enabled: true}
    - {service: {name: vague, state: started, use: sysvinit}, when: first_run is changed}
    - {ping: {}, become: false}
    - wait_for_connection:
    - {ping: {}, become: false}
    - service_facts:
    - {hostname: {name: renamed}, register: renamed}
    - {community.general.modprobe: {name: no_such_module}, check_mode: true, ignore_errors: true}
    - debug:
        msg:
          - "{{ [bucket.opts, bucket.boot, keys.manage_dir, rule.rule, renamed.ansible_facts.ansible_fqdn] }}"
          - "{{ services | dictsort | selectattr('0', 'match', 'ssh|many|briefly|vague') | list }}"
