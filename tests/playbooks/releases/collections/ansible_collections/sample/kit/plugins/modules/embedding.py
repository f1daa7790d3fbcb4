#!/usr/bin/python
"""Returns the text of a file that travels with it. It needs ansible-core 2.21."""

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.embed import EmbedManager

greeting = EmbedManager.embed("..module_utils", "greeting.txt")
with greeting.path_context_manager as path:
    AnsibleModule({}).exit_json(text=path.read_text())
