version: 1
pools:
  - name: workers
    size: 3
    provisioner: provisioner
    settings:
      folder: .
      resource: module.machine
