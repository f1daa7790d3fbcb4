- hosts: all
  gather_facts: false
  strategy: host_pinned
  pre_tasks:
    - shell: mkdir -p {{ out }}/busy/{{ inventory_hostname }}
  tasks:
    - shell: sleep 0.2; [ "$(ls {{ out }}/busy | wc -l)" -le 2 ] && echo within the forks >{{ out }}/{{ inventory_hostname }}
  post_tasks:
    - command: "true"
      notify: leave
  handlers:
    - name: leave
      command: rmdir {{ out }}/busy/{{ inventory_hostname }}
