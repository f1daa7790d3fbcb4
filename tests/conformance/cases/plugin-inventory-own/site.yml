- hosts: localhost
  gather_facts: false
  tasks:
    - copy: {dest: out/groups.json, mode: "0644", content: "{{ groups | to_json }}"}
    - copy:
        dest: "out/{{ item }}.json"
        mode: "0644"
        content: "{{ hostvars[item] | dict2items | selectattr('key', 'in', names) | items2dict | to_json }}"
      loop: "{{ groups.all }}"
      vars: {names: [ansible_host, ansible_port, rack, number, parity, known_before, group_names]}
