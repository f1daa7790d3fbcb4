all:
  vars: {site: north}
  hosts:
    m1: {tags: {role: web, empty: ""}, disks: [ssd, nvme-1], cpus: 8, zone: eu-1a}
    m2: {tags: {role: db}, disks: [], cpus: 2, zone: ""}
    m3: {}
