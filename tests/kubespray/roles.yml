# The playbook of scripts/run-roles.
- hosts: all
  pre_tasks:
    - apt: {update_cache: true}
      changed_when: false
    - name: Stand in for the key that the PostgreSQL role would download
      shell: mkdir -p /usr/share/postgresql-common/pgdg && touch /usr/share/postgresql-common/pgdg/apt.postgresql.org.gpg
      args: {creates: /usr/share/postgresql-common/pgdg}
  roles:
    - users
    - nginx
    - postgresql
    - prometheus.prometheus.node_exporter
    - devsec.hardening.ssh_hardening
  vars:
    mirror: http://10.78.0.1:8080
    groups_to_create: [{name: developers, gid: 10000}]
    users:
      - username: deploy
        name: Deployment
        groups: [developers]
        uid: 1500
        profile: alias ll='ls -l'
        ssh_key: [ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA deploy]
    users_deleted: [{username: gone, uid: 1501, remove: true}]
    nginx_listen_ipv6: false
    nginx_vhosts: [{listen: "8080", server_name: shop.example, root: /var/www/html, index: index.nginx-debian.html}]
    nginx_upstreams: [{name: shop, strategy: ip_hash, servers: ["127.0.0.1:9000"]}]
    postgresql_version: "15"
    postgresql_locale_parts: [C, UTF-8]
    postgresql_ctype_parts: [C, UTF-8]
    postgresql_install_repository: false
    postgresql_default_release: roles
    postgresql_users: [{name: shop, pass: sample}]
    postgresql_databases: [{name: shop, owner: shop}]
    postgresql_user_privileges: [{name: shop, db: shop, role_attr_flags: CREATEDB}]
    node_exporter_binary_url: "{{ mirror }}/node_exporter.tar.gz"
    node_exporter_checksums_url: "{{ mirror }}/sha256sums.txt"
    node_exporter_local_cache_path: "{{ playbook_dir }}/cache"
    # The lab logs in as root.
    ssh_permit_root_login: prohibit-password
