- hosts: all
  gather_facts: false
  tasks:
    - {greet: {}, register: greeted}
    - shell: mkdir facts && cd facts && ln -s nowhere lost.fact && printf '[a]\nshare = 5%%\n' >odd.fact && echo 7 >fine.fact
    - setup: {fact_path: "{{ playbook_dir }}/facts", gather_subset: ["!all", "!min", local]}
    - copy:
        dest: out/seen.txt
        content: |
          greeted {{ greeted.said }}
          lost {{ ansible_local.lost.split(' (')[0] }}
          odd {{ ansible_local.odd.split(' - ')[0] }}
          fine {{ ansible_local.fine }}
