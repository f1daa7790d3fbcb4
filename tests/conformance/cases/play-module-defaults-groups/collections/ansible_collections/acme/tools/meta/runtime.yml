requires_ansible: ">=2.15"
plugin_routing:
  modules:
    former: {redirect: acme.tools.renamed}
action_groups:
  all:
    - metadata: {extend_group: [files, acme.absent.group, missing]}
    - report
    - former
    - uninstalled
  acme.tools.files:
    - metadata: {extend_group: all}
    - ansible.builtin.copy
  reports: [report]
  own: [ansible.legacy.report]
