#!/usr/bin/python
"""Returns values that carry tags, and an error with a cause. It needs ansible-core 2.19."""

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.datatag import deprecate_value

module = AnsibleModule({})
nested = [deprecate_value({"old": deprecate_value(7, "gone soon")}, "gone too")]
module.fail_json("cannot go on", exception=OSError("no room"), nested=nested)
