ports__b: [2, "{{ inventory_hostname }}"]
ports__a: [1]
one_conf: {name: a, deep: {list: [1], same: x}}
two_conf: {other: b, deep: {list: [2], same: x}}
clash_1: {name: a}
clash_2: {name: b}
mixed_1: {name: a}
mixed_2: [b]
