- hosts: a:c
  gather_facts: false
  vars: {nothing: null}
  tasks:
    - {copy: {dest: out/undelegated, mode: "0644", content: x}, delegate_to: "{{ nothing }}", ignore_errors: true}
    - copy: {dest: "out/{{ inventory_hostname }}-b", mode: "0644", content: "{{ ansible_host }} {{ ansible_port }}."}
      delegate_to: b
    - copy: {dest: "out/{{ inventory_hostname }}-localhost", mode: "0644", content: "{{ ansible_host }}"}
      delegate_to: localhost
