outer_port: 80
