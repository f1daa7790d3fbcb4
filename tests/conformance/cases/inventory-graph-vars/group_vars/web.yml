shared: {list: [a, {b: ~}], flag: yes}
