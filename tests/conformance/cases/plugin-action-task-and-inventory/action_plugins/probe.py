import os

from ansible.plugins.action import ActionBase


class ActionModule(ActionBase):
    def run(self, tmp=None, task_vars=None):
        task = self._task
        match task.args["what"]:
            case "task":
                seen = [task.name, sorted(task.tags), task.vars["own"], task.register, task.ignore_errors]
                return {"seen": [*seen, task.run_once, task.notify]}
            case "edit":
                task_vars["vars"].get("settings")["port"] = 5
                return {"seen": task_vars["vars"].get("settings")}
            case "export":
                before = os.environ.get("PROBE")
                os.environ["PROBE"] = "set"
                return {"seen": before}
            case "host":
                return {"changed": True, "add_host": {"host_name": "new", "groups": ["late"], "host_vars": {"n": 1}}}
        return {"changed": True, "add_group": "inner", "parent_groups": ["outer"]}
