plugin: ansible.builtin.constructed
use_vars_plugins: true
groups: {huge: cpus > 32, both: "'large' in group_names and 'tag_role_web' in group_names"}
