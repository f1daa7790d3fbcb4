inner_port: 80
