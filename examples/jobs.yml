version: 1
timezone: Europe/Berlin
jobs:
  - name: add-workers
    command: scale
    inventory: home-lab/inventory.ini
    schedule: "*/10 * * * *"
    args: [--new-only]
    overlap: skip
    timeout: 20m
    ask: {limit: true}
  - name: renew-certificates
    command: certs renew
    inventory: home-lab/inventory.ini
    schedule: "0 3 * * MON"
    on_success: report
  # It has no schedule: raise kube_version in the inventory, and then launch it.
  # It starts once a token made with `--may approve` has approved its plan.
  - name: upgrade-kubernetes
    command: upgrade
    inventory: home-lab/inventory.ini
    approval: true
    ask: {limit: true}
  # With `playbook: FILE`, each host is patched before its reboot.
  - name: reboot-workers
    command: maintain
    inventory: home-lab/inventory.ini
    hosts: kube_node
    args: [--reboot=if-needed]
    schedule: "0 4 * * SUN"
  - name: report
    command: status
    inventory: home-lab/inventory.ini
