# See /usr/share/doc/muster/docs/serve.md. The user muster must be able to read the files that a job names.
version: 1
jobs: []
#  - name: add-workers
#    command: scale
#    inventory: inventory.ini
#    ssh_key: id_ed25519
#    schedule: "*/10 * * * *"
