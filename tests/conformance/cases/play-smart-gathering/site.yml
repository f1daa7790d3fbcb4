- hosts: all
  gather_facts: false
  tasks:
    - setup: {gather_subset: min}
      when: inventory_hostname == 'by_setup'
    - gather_facts: {gather_subset: min, filter: ansible_system}
      when: inventory_hostname != 'by_setup'
    - copy:
        content: "{{ ansible_facts._ansible_facts_gathered | default('unmarked') }}\n"
        dest: "{{ playbook_dir }}/out/{{ inventory_hostname }}.log"
        mode: "0644"
- hosts: forgetful
  gather_facts: false
  tasks:
    - meta: clear_facts
- hosts: all
  gather_subset: min
- hosts: all
  gather_subset: min
