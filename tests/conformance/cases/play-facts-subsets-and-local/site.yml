- hosts: all
  gather_facts: false
  tasks:
    - setup: {gather_subset: "all,!mounts,!facter,!ohai", filter: [mounts, lvm, iscsi_iqn, device_links, "system_cap*"]}
      register: kept
    - setup: {gather_subset: "!all,!min,local", fact_path: facts}
      register: own
    - copy:
        dest: out/r.txt
        mode: "0644"
        content: |
          {{ kept.ansible_facts | select('match', 'ansible_') | sort }}
          {{ own.ansible_facts.ansible_local | to_json(sort_keys=true) }}
