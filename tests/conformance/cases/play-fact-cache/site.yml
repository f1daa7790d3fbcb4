- hosts: all
  fact_path: facts
  gather_subset: ["!all"]
  tasks:
    - shell: echo "{{ kept | default('new') }} {{ lost | default('new') }} {{ ansible_local | to_json(sort_keys=true) | b64encode }} {{ ansible_mounts is defined }}" >> {{ playbook_dir }}/out/{{ inventory_hostname }}.log
    - set_fact: {kept: cached, cacheable: true}
    - set_fact: {lost: set}
    - {setup: {gather_subset: ["!all", "!min", hardware], filter: "ansible_mem*_mb"}, register: some}
    - shell: echo "{{ some.ansible_facts | sort }}" >> {{ playbook_dir }}/out/{{ inventory_hostname }}.log
- hosts: all
  vars_prompt:
    - {name: asked, default: usual}
  vars_files: [[absent.yml, "{{ ansible_system }}.yml"]]
  tasks:
    - shell: echo "{{ asked }} {{ from_file }}" >> {{ playbook_dir }}/out/{{ inventory_hostname }}.log
