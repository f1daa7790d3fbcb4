- hosts: all
  gather_facts: false
  vars:
    one: ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIOMqqnkVzrm0SdG6UOoqKLsabgH5C9okWi0dh2l9GKJl
    two: ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAfuCHKVTjquxvt6CM6tdG4SLp1Btn/nOeHHE5UOzRdf
  tasks:
    - copy:
        dest: out/known_hosts
        mode: "0644"
        content: |
          !w1.example.org,*.org {{ two }}
          w?.example.org {{ one }}
          @cert-authority *.example.org {{ one }}
          twice {{ one }}
          twice {{ two }}
    - known_hosts: {path: out/known_hosts, name: twice, key: "twice {{ one }}"}
    - known_hosts: {path: out/known_hosts, name: w1.example.org, key: "w1.example.org {{ two }}"}
