# kubespray's defaults for the variables that muster reads, or that inventories commonly refer to.
bin_dir: /usr/local/bin
kube_config_dir: /etc/kubernetes
kube_override_hostname: "{{ inventory_hostname }}"
container_manager: containerd
kube_network_plugin: calico
calico_datastore: kdd
cilium_identity_allocation_mode: crd
etcd_deployment_type: host
cert_management: script
etcd_config_dir: /etc/ssl/etcd
etcd_cert_dir: "{{ etcd_config_dir }}/ssl"
certificates_key_size: 2048
certificates_duration: 36500
minimal_node_memory_mb: 1024
kubeadm_join_timeout: 120s
host_os: linux
github_url: https://github.com
dl_k8s_io_url: https://dl.k8s.io
download_retries: 4
download_validate_certs: true
docker_image_repo: docker.io
quay_image_repo: quay.io
github_image_repo: ghcr.io
gcr_image_repo: gcr.io
pod_infra_image_repo: "{{ kube_image_repo }}/pause"
muster_etcd_client_certs: auto
