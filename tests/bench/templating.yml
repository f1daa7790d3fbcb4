# For `scripts/bench cores`: each host renders a hosts file of its own, as roles do for every peer.
- hosts: all
  gather_facts: false
  tasks:
    - set_fact:
        peers: |
          {% for peer in groups.all if peer != inventory_hostname %}
          {% for port in range(10) %}
          {{ hostvars[peer].ip }}:{{ 2379 + port }} {{ peer | upper }} {{ (peer ~ inventory_hostname) | length }}
          {% endfor %}
          {% endfor %}
