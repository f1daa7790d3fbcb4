# A board with 1 GB shows a little less.
minimal_node_memory_mb: 900
node_labels:
  node-role.kubernetes.io/small: ""
  example.com/board: "{{ inventory_hostname }}"
