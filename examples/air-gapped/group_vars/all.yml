ansible_user: ops

# No versions and no checksums: both come from the cluster's existing nodes.
download_localhost: true
files_repo: http://mirror.example.com
github_url: "{{ files_repo }}/github.com"
dl_k8s_io_url: "{{ files_repo }}/dl.k8s.io"

registry_host: registry.example.com:5000
kube_image_repo: "{{ registry_host }}"
containerd_registries_mirrors:
  - prefix: "{{ registry_host }}"
    server: "http://{{ registry_host }}"
    mirrors:
      - host: "http://{{ registry_host }}"
        capabilities: [pull, resolve]
