- hosts: all
  gather_facts: false
  tasks:
    - module_defaults:
        group/acme.tools.all: {level: group}
      block:
        - acme.tools.report:
          register: member
        - acme.tools.renamed:
          register: redirected
        - report:
          register: same_short_name
    - module_defaults:
        group/acme.tools.own: {level: group}
      report:
      register: own_module
    - module_defaults:
        group/acme.tools.all: {level: outer}
        group/acme.tools.reports: {level: second}
      block:
        - acme.tools.report:
          module_defaults:
            group/acme.tools.all: {level: inner}
          register: two_groups
    - collections: [acme.tools]
      module_defaults:
        report: {level: short}
      block:
        - report:
          register: of_collection
        - ansible.legacy.report:
          register: of_project
    - module_defaults:
        group/acme.tools.files: {mode: "0600"}
      copy:
        dest: "{{ out }}/levels"
        content: |
          member: {{ member.level | to_json }}
          redirected: {{ redirected.level | to_json }}
          same short name: {{ same_short_name.level | to_json }}
          own module: {{ own_module.level | to_json }}
          two groups: {{ two_groups.level | to_json }}
          short name, collection's: {{ of_collection.level | to_json }}
          short name, project's: {{ of_project.level | to_json }}
