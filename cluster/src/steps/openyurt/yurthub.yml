apiVersion: v1
kind: Pod
metadata: {name: yurt-hub, namespace: kube-system, labels: {k8s-app: yurt-hub}}
spec:
  hostNetwork: true
  priorityClassName: system-node-critical
  volumes:
    - {name: state, hostPath: {path: /var/lib/yurthub, type: DirectoryOrCreate}}
    - {name: cache, hostPath: {path: /etc/kubernetes, type: Directory}}
  containers:
    - name: yurt-hub
      command: [yurthub, --v=2, --bind-address=127.0.0.1, --namespace=kube-system]
      securityContext: {capabilities: {add: [NET_ADMIN, NET_RAW]}}
      volumeMounts:
        - {name: state, mountPath: /var/lib/yurthub}
        - {name: cache, mountPath: /etc/kubernetes}
      livenessProbe:
        httpGet: {host: 127.0.0.1, port: 10267, path: /v1/healthz}
        initialDelaySeconds: 300
