plugin_routing:
  modules:
    old_name: {redirect: acme.tools.ping}
