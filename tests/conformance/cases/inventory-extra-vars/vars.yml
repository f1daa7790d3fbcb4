a: 2
groups: x
