- hosts: all
  gather_facts: false
  collections: [own.things]
  roles:
    - {role: checked, size: 3}
    - own.things.inner
    - inner
    - leaving
    - {role: leaving, when: true}
  tasks:
    - block:
        - include_role: {name: checked}
          vars: {size: large}
      rescue:
        - shell: echo "refused" >> {{ playbook_dir }}/out/{{ inventory_hostname }}.log
    - include_role: {name: outer, apply: {environment: {FROM: apply}}}
      loop: [1, 2]
      loop_control: {loop_var: round}
    - shell: echo "{{ of_outer | default('private') }}" >> {{ playbook_dir }}/out/{{ inventory_hostname }}.log
    - include_role: {name: outer, public: true, tasks_from: other}
    - shell: echo "{{ of_outer | default('private') }} {{ ansible_play_role_names }}" >> {{ playbook_dir }}/out/{{ inventory_hostname }}.log
    - action: "{{ 'co' ~ 'py' }} dest=out/{{ inventory_hostname }}.named content=x"
    - local_action: {module: shell, cmd: "echo local >> out/{{ inventory_hostname }}.log"}
    - shell: "{{ 'echo whole >> out/' ~ inventory_hostname ~ '.log' }}"
    - copy: "{{ arguments }}"
      vars: {arguments: {dest: "out/{{ inventory_hostname }}.txt", content: given}}
