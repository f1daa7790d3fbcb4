# kubespray 2.31's defaults for the variables that shape its workers. Values that are found in the
# cluster, or in the files of its existing nodes, replace them.
kube_owner: kube
kube_cert_group: kube-cert
cni_bin_owner: "{{ kube_owner }}"
etcd_owner: etcd
override_system_hostname: true
kube_manifest_dir: "{{ kube_config_dir }}/manifests"
kube_script_dir: "{{ bin_dir }}/kubernetes-scripts"
kubelet_flexvolumes_plugins_dir: /usr/libexec/kubernetes/kubelet-plugins/volume/exec
sysctl_file_path: /etc/sysctl.d/99-sysctl.conf
local_release_dir: /tmp/releases
disable_fapolicyd: true
local_volume_provisioner_base_dir: /mnt/disks
local_volume_provisioner_directory_mode: "0700"
calico_cert_dir: /etc/calico/certs
cilium_cert_dir: /etc/cilium/certs

kube_service_addresses: 10.233.0.0/18
kube_pods_subnet: 10.233.64.0/18
kube_service_addresses_ipv6: fd85:ee78:d8a6:8607::1000/116
kube_pods_subnet_ipv6: fd85:ee78:d8a6:8607::1:0000/112
kube_service_subnets: "{{ ([kube_service_addresses] * (ipv4_stack | bool | int)
  + [kube_service_addresses_ipv6] * (ipv6_stack | bool | int)) | join(',') }}"
kube_pods_subnets: "{{ ([kube_pods_subnet] * (ipv4_stack | bool | int)
  + [kube_pods_subnet_ipv6] * (ipv6_stack | bool | int)) | join(',') }}"
kube_apiserver_node_port_range: 30000-32767
kube_proxy_mode: ipvs
kube_proxy_ipvs_modules: [ip_vs, ip_vs_rr, ip_vs_wrr, ip_vs_sh, ip_vs_wlc, ip_vs_lc]

dns_domain: "{{ cluster_name }}"
dns_mode: coredns
resolvconf_mode: host_resolvconf
nodelocaldns_ip: 169.254.25.10
skydns_server: "{{ kube_service_subnets.split(',')[0] | nthhost(3) }}"
skydns_server_secondary: "{{ kube_service_subnets.split(',')[0] | nthhost(4) }}"
ndots: 2
dns_timeout: 2
dns_attempts: 2

loadbalancer_apiserver_keepalive_timeout: 5m
loadbalancer_apiserver_cpu_requests: 25m
loadbalancer_apiserver_memory_requests: 32M
k8s_image_pull_policy: IfNotPresent
nginx_config_dir: /etc/nginx
nginx_image_repo: "{{ docker_image_repo }}/library/nginx"
nginx_image_tag: 1.28.2-alpine
haproxy_config_dir: /etc/haproxy
haproxy_image_repo: "{{ docker_image_repo }}/library/haproxy"
haproxy_image_tag: 3.2.13-alpine

cri_socket: unix:///var/run/containerd/containerd.sock
nri_enabled: true
containerd_use_systemd_cgroup: true
containerd_storage_dir: /var/lib/containerd
containerd_state_dir: /run/containerd
containerd_snapshotter: overlayfs
containerd_default_runtime: runc
containerd_oom_score: 0
containerd_grpc_max_recv_message_size: 16777216
containerd_grpc_max_send_message_size: 16777216
containerd_debug_level: info
containerd_debug_uid: 0
containerd_debug_gid: 0
containerd_metrics_grpc_histogram: false
containerd_max_container_log_line_size: 16384
containerd_enable_unprivileged_ports: false
containerd_enable_unprivileged_icmp: false
containerd_enable_selinux: false
containerd_disable_apparmor: false
containerd_tolerate_missing_hugetlb_controller: true
containerd_disable_hugetlb_controller: true
containerd_discard_unpacked_layers: true
containerd_image_pull_progress_timeout: 5m
containerd_tracing_endpoint: "[::]:4317"
containerd_tracing_protocol: grpc
containerd_tracing_sampling_ratio: 1.0
containerd_tracing_service_name: containerd
containerd_limit_proc_num: infinity
containerd_limit_core: infinity
containerd_limit_open_file_num: 1048576
containerd_limit_mem_lock: infinity
containerd_base_runtime_spec_rlimit_nofile: 65535
containerd_runc_runtime:
  name: runc
  type: io.containerd.runc.v2
  base_runtime_spec: cri-base.json
  options:
    SystemdCgroup: "{{ containerd_use_systemd_cgroup | bool }}"
    BinaryName: "{{ bin_dir }}/runc"
containerd_registries_mirrors:
  - {prefix: docker.io, mirrors: [{host: "https://registry-1.docker.io"}]}
nerdctl_snapshotter: overlayfs

kube_log_level: 2
kube_read_only_port: 0
kube_resolv_conf: /etc/resolv.conf
kubelet_cgroup_driver: "{{ 'systemd' if containerd_use_systemd_cgroup | bool else 'cgroupfs' }}"
kubelet_status_update_frequency: 10s
kubelet_fail_swap_on: true
kubelet_swap_behavior: LimitedSwap
kubelet_fail_cgroup_v1: true
kubelet_authentication_token_webhook: true
kubelet_authorization_mode_webhook: true
kubelet_protect_kernel_defaults: true
kubelet_rotate_certificates: true
kubelet_logfiles_max_nr: 5
kubelet_logfiles_max_size: 10Mi
kubelet_max_pods: 110
kubelet_pod_pids_limit: -1
kubelet_healthz_port: 10248
kubelet_healthz_bind_address: 127.0.0.1
kubelet_event_record_qps: 50
kubelet_shutdown_grace_period: 60s
kubelet_shutdown_grace_period_critical_pods: 20s
kubelet_max_parallel_image_pulls: 1
kubelet_tracing_endpoint: "[::]:4317"
kubelet_tracing_sampling_rate_per_million: 100
kube_reserved: false
kube_reserved_cgroups_for_service_slice: kube.slice
kube_reserved_cgroups: "/{{ kube_reserved_cgroups_for_service_slice }}"
kube_service_cgroups: "{{ kube_reserved_cgroups_for_service_slice if kube_reserved | bool else 'system.slice' }}"
kubelet_runtime_cgroups: "/{{ kube_service_cgroups }}/containerd.service"
kubelet_kubelet_cgroups: "/{{ kube_service_cgroups }}/kubelet.service"
kubelet_runtime_cgroups_cgroupfs: /system.slice/containerd.service
kubelet_kubelet_cgroups_cgroupfs: /system.slice/kubelet.service
kubelet_config_extra_args_cgroupfs: {systemCgroups: /system.slice, cgroupRoot: /}
kube_cpu_reserved: 100m
kube_memory_reserved: 256Mi
kube_ephemeral_storage_reserved: 500Mi
kube_pid_reserved: 1000
system_reserved: false
system_reserved_cgroups_for_service_slice: system.slice
system_reserved_cgroups: "/{{ system_reserved_cgroups_for_service_slice }}"
system_cpu_reserved: 500m
system_memory_reserved: 512Mi
system_ephemeral_storage_reserved: 500Mi
system_pid_reserved: 1000
