requires_ansible: ">=2.15"
plugin_routing:
  filter:
    old_tag: {redirect: acme.site.tag}
