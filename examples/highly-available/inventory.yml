# Three control planes, three etcd hosts and two pools of workers. Order means nothing:
# whichever control plane and etcd member are healthy are used.
# muster scale -i examples/highly-available/inventory.yml --limit gpu
kube_control_plane:
  hosts:
    cp[1:3].example.com:
etcd:
  hosts:
    etcd[1:3].example.com:
kube_node:
  children:
    general:
      hosts:
        worker[01:12].example.com:
    gpu:
      hosts:
        gpu1.example.com: {ip: 198.51.100.31}
        gpu2.example.com: {ip: 198.51.100.32}
      vars:
        node_taints: ["nvidia.com/gpu=present:NoSchedule"]
        node_labels: {node-role.kubernetes.io/gpu: ""}
