# Objects that take etcd's endpoints where kubespray's Calico, Cilium and metrics objects do. Their pods only sleep.
apiVersion: v1
kind: ConfigMap
metadata: { name: calico-config }
data:
  etcd_endpoints: https://@ETCD@:2379
  cni_network_config: '{ "plugins": [{ "type": "calico", "etcd_endpoints": "https://@ETCD@:2379" }] }'
---
apiVersion: v1
kind: ConfigMap
metadata: { name: cilium-config }
data:
  etcd-config: |
    endpoints:
      - https://@ETCD@:2379
    ca-file: /etc/cilium/certs/ca_cert.crt
---
apiVersion: apps/v1
kind: DaemonSet
metadata: { name: calico-node }
spec:
  selector: { matchLabels: { k8s-app: calico-node } }
  template:
    metadata: { labels: { k8s-app: calico-node } }
    spec:
      hostNetwork: true
      terminationGracePeriodSeconds: 0
      containers:
        - name: main
          image: "@IMAGE@"
          command: [sleep, "9999"]
          env:
            - name: ETCD_ENDPOINTS
              valueFrom: { configMapKeyRef: { name: calico-config, key: etcd_endpoints } }
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: calico-kube-controllers }
spec:
  strategy: { type: Recreate }
  selector: { matchLabels: { k8s-app: calico-kube-controllers } }
  template:
    metadata: { labels: { k8s-app: calico-kube-controllers } }
    spec:
      hostNetwork: true
      terminationGracePeriodSeconds: 0
      containers:
        - name: main
          image: "@IMAGE@"
          command: [sleep, "9999"]
          env: [{ name: ETCD_ENDPOINTS, value: "https://@ETCD@:2379" }]
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: cilium-operator }
spec:
  selector: { matchLabels: { k8s-app: cilium-operator } }
  template:
    metadata: { labels: { k8s-app: cilium-operator } }
    spec:
      hostNetwork: true
      terminationGracePeriodSeconds: 0
      containers:
        - name: main
          image: "@IMAGE@"
          command: [sh, -c, "cat /config/etcd-config; sleep 9999"]
          volumeMounts: [{ name: config, mountPath: /config }]
      volumes: [{ name: config, configMap: { name: cilium-config } }]
---
apiVersion: v1
kind: Endpoints
metadata: { name: etcd-metrics }
subsets:
  - addresses: [{ ip: "@ETCD@", targetRef: { kind: Node, name: cp1 } }]
    ports: [{ name: http-metrics, port: 2381, protocol: TCP }]
---
apiVersion: v1
kind: Service
metadata: { name: etcd-metrics }
spec:
  ports: [{ name: http-metrics, port: 2381, protocol: TCP }]
