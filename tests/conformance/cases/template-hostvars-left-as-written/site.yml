- hosts: h1
  gather_facts: false
  vars: {play_only: x, through: "{{ hostvars.h2.url }}"}
  tasks:
    - set_fact:
        kept: "{{ hostvars.h2.url }}"
        joined: "see {{ hostvars.h2.url }}"
        whole: "{{ hostvars.h2.site }}"
    - copy:
        dest: out/r.txt
        mode: "0644"
        content: |
          direct {{ hostvars.h2.url }}
          through {{ through }}
          default {{ hostvars.h2.url | default('none') }}
          defined {{ hostvars.h2.url is defined }} {{ hostvars.h2.absent is defined }}
          parts {{ hostvars.h2.site | to_json }}
          indirect {{ hostvars.h2.indirect }}
          handled {{ hostvars.h2.handled }}
          extracted {{ ['h2'] | map('extract', hostvars, 'url') | join }}
          listed {{ hostvars.h2 | dict2items | selectattr('key', 'eq', 'url') | map(attribute='value') | join }}
          kept {{ kept }} {{ joined }} {{ whole | to_json }}
    - copy: {dest: out/item.txt, mode: "0644", content: "{{ item }}"}
      loop: "{{ ['h2'] | map('extract', hostvars, 'url') }}"
    - debug: {msg: "{{ hostvars.h1.broken }}"}
      ignore_errors: true
