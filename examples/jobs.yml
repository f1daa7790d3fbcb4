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
  - name: report
    command: status
    inventory: home-lab/inventory.ini
