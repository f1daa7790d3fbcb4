plugin: constructed
compose:
  by_lookup: lookup('items', ['x'])
  by_query: query('items', ['x'])
  by_branch: "'near' if near == 'true' else lookup('items', ['far'])"
  by_variable: looked_up
  from_peers: peers
  from_groups: groups.web
  from_hostvars: hostvars.h1.near
  own_name: inventory_hostname
  copied: near
  own_groups: group_names
  source: inventory_file | basename
  defined: >-
    [playbook_dir is defined, omit is defined, ansible_config_file is defined, vars is defined,
    ansible_inventory_sources is defined, inventory_dir is defined]
groups:
  with_lookup: lookup('items', ['x']) == 'x'
  with_groups: inventory_hostname in groups.web
keyed_groups:
  - {key: "lookup('items', ['key'])", prefix: by}
