middle_port: 80
