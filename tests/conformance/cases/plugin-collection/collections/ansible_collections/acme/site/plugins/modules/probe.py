#!/usr/bin/python
from ansible.module_utils.basic import AnsibleModule
from ansible_collections.acme.site.plugins.module_utils.text import tagged

module = AnsibleModule({"word": {}})
module.exit_json(said=tagged(module.params["word"]))
