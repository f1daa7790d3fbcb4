- hosts: web
  gather_facts: false
  tasks:
    - name: for the run
      set_stats:
        data: {count: 1, names: [x]}
    - name: for each host
      set_stats:
        data: {own: "{{ inventory_hostname }}"}
        per_host: true
