- hosts: all
  gather_facts: false
  module_defaults:
    ansible.posix.mount: {fstab: "{{ playbook_dir }}/out/fstab"}
  tasks:
    - copy:
        dest: out/fstab
        mode: "0644"
        content: |
          #a /no/such/bucket fuse defaults 0 0
          b /no/such/short ext4 defaults
          c /no/such/remark ext4 defaults 0 0 # mine
          /dev/one none swap sw 0 0
          /dev/two none swap sw 0 0
    - ansible.posix.mount: {path: /no/such/bucket, src: "s3fs#bucket", fstype: fuse, state: present}
    - ansible.posix.mount: {path: /no/such/bucket, src: "s3fs#bucket", fstype: fuse, state: present}
    - ansible.posix.mount: {path: /no/such/short, state: absent_from_fstab}
    - ansible.posix.mount: {path: /no/such/remark, src: c, fstype: ext4, opts: noauto, boot: false, state: present}
    - ansible.posix.mount: {path: none, src: /dev/one, fstype: swap, state: absent_from_fstab}
