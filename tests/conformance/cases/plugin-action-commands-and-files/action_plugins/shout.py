from ansible.plugins.action.template import ActionModule as Template


class ActionModule(Template):
    def run(self, tmp=None, task_vars=None):
        return super().run(tmp, {**task_vars, "word": task_vars["word"].upper()})
