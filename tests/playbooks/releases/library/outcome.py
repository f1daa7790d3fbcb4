#!/usr/bin/python
"""Ends in the way that `how` names, to show what reaches the playbook."""

import datetime

from ansible.module_utils.basic import AnsibleModule

spec = {
    "how": {"required": True},
    "data": {"type": "dict"},
    "phrase": {"no_log": True},
}
module = AnsibleModule(spec, supports_check_mode=True)
how = module.params["how"]
if how == "echo":
    unusual = [b"bytes", ("a", "tuple"), datetime.date(2001, 2, 3)]
    module.exit_json(changed=True, data=module.params["data"], unusual=unusual, check=module.check_mode)
if how == "warn":
    module.warn("mind the gap")
    module.deprecate("this will go", version="9.0", collection_name="sample.kit")
    module.exit_json(version=module.ansible_version.split(".")[:2])
if how == "tell":
    module.exit_json(told="the phrase is " + module.params["phrase"])
try:
    int("many")
except ValueError as error:
    if how == "raise":
        raise RuntimeError("Cannot count.") from error
    module.fail_json(msg="cannot count", rc=3)
