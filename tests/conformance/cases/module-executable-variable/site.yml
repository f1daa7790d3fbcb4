- hosts: all
  gather_facts: false
  tasks:
    - shell: echo "${BASH_VERSION:+bash}" >out/{{ inventory_hostname }}-shell
    - shell: echo "${BASH_VERSION:+bash}" >out/{{ inventory_hostname }}-given
      args: {executable: /bin/sh}
    - raw: echo "${BASH_VERSION:+bash}" >out/{{ inventory_hostname }}-raw
    - script: s.sh "${BASH_VERSION:+bash}" out/{{ inventory_hostname }}-script
