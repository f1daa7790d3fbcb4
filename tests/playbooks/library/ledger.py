#!/usr/bin/python
"""Keeps one entry in a file. It is written for the tests of the bridge."""

import os

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.ledger_format import entry_for

module = AnsibleModule(
    argument_spec={"path": {"type": "path", "required": True}, "count": {"type": "int"}, "pin": {"no_log": True}},
    supports_check_mode=True,
)
path, entry = module.params["path"], entry_for(module.params["count"])
before = open(path).read() if os.path.exists(path) else ""
if before != entry and not module.check_mode:
    staged = os.path.join(module.tmpdir, "entry")
    with open(staged, "w") as file:
        file.write(entry)
    module.atomic_move(staged, path)
if module.params["count"] == 13:
    module.warn("an unlucky count")
    module.fail_json(msg=f"refused, for all that the pin is {module.params['pin']}")
module.exit_json(
    changed=before != entry,
    diff={"before": before, "after": entry, "before_header": path, "after_header": path},
    ansible_facts={"ledger": {"user": os.geteuid(), "place": os.environ.get("PLACE")}},
)
