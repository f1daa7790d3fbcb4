jobs:
  - name: keep-web-spread
    command: spread
    args: [--filename=app.yaml, --kubeconfig=clusters.conf, --to=east=2, "--to=west=1,min=1", --dns]
    schedule: "* * * * *"
    overlap: skip
