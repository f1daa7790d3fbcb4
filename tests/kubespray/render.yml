# Writes a release's files for a worker, from its own templates and defaults, and starts nothing.
- hosts: kube_node
  become: true
  roles: [defaults, download, node, containerd, calico]
  vars:
    node: "{{ roles_of }}/kubernetes/node/templates"
    runtime: "{{ roles_of }}/container-engine"
    is_kube_master: false
  tasks:
    - name: Give hosts the facts that a whole run would have computed
      set_fact:
        main_ip: "{{ hostvars[item].ip }}"
        main_ips: ["{{ hostvars[item].ip }}"]
        main_access_ip: "{{ hostvars[item].ip }}"
        kubelet_cgroup_driver: systemd
      delegate_to: "{{ item }}"
      delegate_facts: true
      loop: "{{ groups.all }}"
    - name: Make folders
      file: {path: "/etc/{{ item }}", state: directory}
      loop: [kubernetes/manifests, containerd/certs.d/docker.io, nerdctl, nginx, systemd/resolved.conf.d, dhcp/dhclient-exit-hooks.d]
    - name: Render the proxy's configuration
      template: {src: "{{ node }}/loadbalancer/nginx.conf.j2", dest: /etc/nginx/nginx.conf}
      register: nginx_conf
      when: inventory_hostname == 'theirs'
    - name: Render the rest
      template: {src: "{{ file.value }}", dest: "/etc/{{ file.key }}"}
      loop: "{{ files | dict2items }}"
      loop_control: {loop_var: file}
      # A member's kubelet would start the new pod at once.
      when: inventory_hostname == 'theirs' or 'manifests' not in file.key
      vars:
        nginx_stat: {stat: "{{ nginx_conf }}"}
        item: "{{ containerd_registries_mirrors[0] }}"
        files:
          kubernetes/kubelet-config.yaml: "{{ node }}/kubelet-config.v1beta1.yaml.j2"
          kubernetes/kubelet.env: "{{ node }}/kubelet.env.v1beta1.j2"
          kubernetes/manifests/nginx-proxy.yml: "{{ node }}/manifests/nginx-proxy.manifest.j2"
          systemd/system/kubelet.service: "{{ node }}/kubelet.service.j2"
          systemd/system/containerd.service: "{{ runtime }}/containerd/templates/containerd.service.j2"
          containerd/config.toml: "{{ runtime }}/containerd/templates/config.toml.j2"
          containerd/certs.d/docker.io/hosts.toml: "{{ runtime }}/containerd/templates/hosts.toml.j2"
          crictl.yaml: "{{ runtime }}/crictl/templates/crictl.yaml.j2"
          nerdctl/nerdctl.toml: "{{ runtime }}/nerdctl/templates/nerdctl.toml.j2"
    - name: Render calicoctl's wrapper
      template:
        src: "{{ roles_of }}/network_plugin/calico/templates/calicoctl.kdd.sh.j2"
        dest: /usr/local/bin/calicoctl.sh

# A play of its own, as in kubespray, where the templates above do not see this role's defaults.
- hosts: kube_node
  become: true
  roles: [defaults, preinstall]
  vars:
    preinstall: "{{ roles_of }}/kubernetes/preinstall"
    dns_late: true
  tasks:
    - name: Run the release's own tasks for the resolver
      include_tasks: "{{ preinstall }}/tasks/{{ step }}.yml"
      loop: [0020-set_facts, 0060-resolvconf]
      loop_control: {loop_var: step}
    - name: And for dhclient and systemd-resolved
      include_tasks: "{{ preinstall }}/tasks/{{ step }}.yml"
      loop: [0100-dhclient-hooks, 0061-systemd-resolved]
      loop_control: {loop_var: step}
      when: inventory_hostname == 'theirs'
