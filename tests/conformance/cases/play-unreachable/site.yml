- hosts: all
  gather_facts: false
  tasks:
    - {ping: {}, ignore_unreachable: true, register: first}
    - {copy: {dest: "out/{{ inventory_hostname }}.json", content: "{{ [first is unreachable] }}"}, delegate_to: localhost}
    - block:
        - ping:
      rescue:
        - debug:
      always:
        - debug:
- hosts: all
  gather_facts: false
  tasks:
    - shell: echo "{{ ansible_play_hosts }}" >> {{ playbook_dir }}/out/{{ inventory_hostname }}.log
