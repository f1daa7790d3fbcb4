# muster scale -i inventory.yml joins them.
# For one that is a worker already: muster edge convert till-1 -i inventory.yml
all:
  vars: {ansible_user: ops}
kube_control_plane:
  hosts:
    cp1: {ansible_host: 192.0.2.2}
kube_node:
  children:
    centre:
      vars: {muster_node_type: cloud, muster_nodepool: centre}
      hosts:
        w1: {ansible_host: 192.0.2.11}
    shop:
      vars: {muster_node_type: edge, muster_nodepool: shop, muster_autonomy: 24h}
      hosts:
        till-1: {ansible_host: 198.51.100.21}
        till-2: {ansible_host: 198.51.100.22}
