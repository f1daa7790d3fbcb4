ansible_shell_executable: "{{ playbook_dir }}/{{ inventory_hostname }}-sh"
