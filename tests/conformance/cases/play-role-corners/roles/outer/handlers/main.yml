- name: outer handler
  include_tasks: handled.yml
