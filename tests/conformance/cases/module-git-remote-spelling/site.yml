- hosts: all
  gather_facts: false
  vars:
    origin: "{{ playbook_dir }}/origin"
  tasks:
    - shell: |
        git init -q -b trunk origin && cd origin
        git -c user.name=n -c user.email=n@example.com commit -q --allow-empty -m one
        cd .. && git clone -q "$PWD/origin" clone && mkdir -p out
    - git: {repo: "{{ item }}", dest: "{{ playbook_dir }}/clone"}
      loop: ["{{ origin }}", "{{ origin }}", "file://{{ origin }}", "{{ origin }}/", "{{ playbook_dir }}//origin"]
      register: updates
    - command: git -C clone config remote.origin.url
      register: remote
    - copy:
        dest: out/result
        mode: "0644"
        content: |
          {{ updates.results | map(attribute='changed') | list }}
          {{ updates.results | map(attribute='remote_url_changed') | list }}
          {{ remote.stdout | replace(playbook_dir, '') }}
