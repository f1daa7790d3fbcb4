kube_override_hostname: "{{ inventory_hostname_short }}"
# Calico keeps its data in etcd here, so every worker gets an etcd client certificate.
kube_network_plugin: calico
calico_datastore: etcd
certificates_duration: 365
