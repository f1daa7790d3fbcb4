- hosts: all
  gather_facts: false
  ignore_errors: true
  tasks:
    - known_hosts: {path: out/known, name: a.example, key: "a.example ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIOMqqnkVzrm0SdG6UOoqKLsabgH5C9okWi0dh2l9GKJl"}
    - known_hosts: {path: out/known, name: "[b.example]:2222", key: "[b.example]:2222 ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIOMqqnkVzrm0SdG6UOoqKLsabgH5C9okWi0dh2l9GKJl"}
    - known_hosts: {path: out/known, name: c.example, key: "c.example ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAfuCHKVTjquxvt6CM6tdG4SLp1Btn/nOeHHE5UOzRdf"}
    - known_hosts: {path: out/known, name: c.example, key: "c.example ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIOMqqnkVzrm0SdG6UOoqKLsabgH5C9okWi0dh2l9GKJl"}
    - known_hosts: {path: out/known, name: d.example, state: absent}
    - known_hosts: {path: out/known, name: wrong.example, key: "c.example ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIOMqqnkVzrm0SdG6UOoqKLsabgH5C9okWi0dh2l9GKJl"}
    - file: {path: out/known.old, state: absent}
      changed_when: false
    - file: {path: out/known, mode: "0600"}
      changed_when: false
    - copy: {dest: out/sysctl.conf, content: "# note\na.b = 1\nc.d=2\n", force: false}
    - ansible.posix.sysctl: {name: c.d, value: 2, sysctl_file: out/sysctl.conf, reload: false}
    - ansible.posix.sysctl: {name: e.f, value: "1 2", sysctl_file: out/sysctl.conf, reload: false}
    - ansible.posix.sysctl: {name: g.h, value: true, sysctl_file: out/sysctl.conf, reload: false}
    - ansible.posix.sysctl: {name: a.b, state: absent, sysctl_file: out/sysctl.conf, reload: false}
    - copy: {dest: out/fstab, content: "# note\n/dev/a  /a  ext4  defaults\n/swap none swap sw 0 0\n", force: false}
    - ansible.posix.mount: {fstab: out/fstab, path: /a, src: /dev/a, fstype: ext4, state: present}
    - ansible.posix.mount: {fstab: out/fstab, path: "/b c", src: /dev/b, fstype: xfs, opts: ro, boot: false, passno: 2, state: present}
    - ansible.posix.mount: {fstab: out/fstab, path: none, src: /swap, state: absent_from_fstab}
    - yum_repository: {reposdir: out, name: one, description: First, baseurl: ["http://a.example/", "http://b.example/"], gpgcheck: false, exclude: [x, y]}
    - yum_repository: {reposdir: out, file: one, name: two, description: Second, metalink: "http://c.example/", enabled: true}
    - yum_repository: {reposdir: out, file: one, name: three, state: absent}
    - cron: {cron_file: "{{ playbook_dir }}/out/jobs", user: root, name: first, job: echo 1, minute: "*/5", hour: 3}
    - cron: {cron_file: "{{ playbook_dir }}/out/jobs", user: root, name: second, job: echo 2, special_time: daily, disabled: true}
    - cron: {cron_file: "{{ playbook_dir }}/out/jobs", user: root, name: PATH, job: /bin, env: true}
    - cron: {cron_file: "{{ playbook_dir }}/out/jobs", user: root, name: MAILTO, job: "", env: true, insertafter: PATH}
    - cron: {cron_file: "{{ playbook_dir }}/out/jobs", name: third, state: absent}
    - getent: {database: passwd, key: root}
    - getent: {database: group, key: no-such-group, fail_key: false}
    - copy: {dest: out/getent.json, content: "{{ [getent_passwd.root[1], ansible_facts.getent_group] }}"}
