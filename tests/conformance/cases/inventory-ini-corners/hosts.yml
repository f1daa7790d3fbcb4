[late:vars] # comment
a=5 # five
b=text # kept
c="x" 'y'
d=-  1
[all]
top x=a#b y=2
[etcd]
etcd ansible_host=192.0.2.1
other
[late:hosts]
h[:2:2]-[a:b]:2222
[ungrouped]
other
loose
[ungrouped:vars]
u=1
