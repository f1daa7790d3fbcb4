plugin: racks
count: 3
compose: {ansible_host: "'192.0.2.' ~ number"}
groups: {odd: number is odd}
keyed_groups: [{key: rack, prefix: rack, parent_group: racks}]
