cpus: 64
