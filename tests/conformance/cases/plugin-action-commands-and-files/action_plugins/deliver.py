from ansible.errors import AnsibleActionFail, AnsibleActionSkip
from ansible.plugins.action import ActionBase


class ActionModule(ActionBase):
    TRANSFERS_FILES = True

    def run(self, tmp=None, task_vars=None):
        result = super().run(tmp, task_vars)
        _, arguments = self.validate_argument_spec({"text": {"required": True}, "dest": {"required": True}})
        if arguments["text"] == "skip":
            raise AnsibleActionSkip("nothing to deliver")
        if arguments["text"] == "fail":
            raise AnsibleActionFail("it cannot be delivered")
        source = self._connection._shell.join_path(self._connection._shell.tmpdir, "source")
        self._transfer_data(source, arguments["text"])
        counted = self._low_level_execute_command(f"wc -c < {source}")
        copy = {"src": source, "dest": arguments["dest"], "mode": "0640"}
        result.update(self._execute_module("ansible.legacy.copy", copy, task_vars=task_vars))
        self._remove_tmp_path(self._connection._shell.tmpdir)
        facts = {"delivered_bytes": int(counted["stdout"]), "only_checked": self._task.check_mode}
        return {**result, "ansible_facts": facts}
