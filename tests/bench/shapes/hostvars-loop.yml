# grows: hosts from 2000
- hosts: all
  gather_facts: false
  tasks:
    - set_fact:
        hosts_file: "{% for host in groups.all %}{{ hostvars[host].ip }} {{ host }}\n{% endfor %}"
      run_once: true
    - debug: {msg: "{{ hostvars[groups.all[0]].ip }}"}
