version: 1
pools:
  - name: workers
    size: 2
    provisioner: provisioner
    grace: 10s
