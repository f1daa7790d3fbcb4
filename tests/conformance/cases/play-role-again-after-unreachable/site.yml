# A role has not run on a host that it could not reach, so its second listing is not skipped there.
- hosts: all
  gather_facts: false
  ignore_unreachable: true
  roles: [probe, probe]
