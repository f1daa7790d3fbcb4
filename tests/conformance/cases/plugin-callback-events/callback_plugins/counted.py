from ansible.plugins.callback.default import CallbackModule as Default

DOCUMENTATION = """
name: counted
type: stdout
short_description: the default output, and a file of events
extends_documentation_fragment: [default_callback, result_format_callback]
options:
  file: {description: the file, ini: [{section: counted, key: file}]}
"""


class CallbackModule(Default):
    CALLBACK_NAME = "counted"

    def note(self, *words):
        with open(self.get_option("file"), "a") as file:
            print(*words, file=file)

    def v2_playbook_on_play_start(self, play):
        self.note("play", play.get_name())
        super().v2_playbook_on_play_start(play)

    def v2_playbook_on_handler_task_start(self, task):
        self.note("handler", task.get_name())
        super().v2_playbook_on_handler_task_start(task)

    def v2_runner_on_ok(self, result):
        self.note("ok", result._task.get_name(), result._result["changed"], result._result.get("stdout"))
        super().v2_runner_on_ok(result)

    def v2_runner_on_skipped(self, result):
        self.note("skipped", result._task.get_name())
        super().v2_runner_on_skipped(result)

    def v2_runner_item_on_ok(self, result):
        self.note("item", result._result["item"])
        super().v2_runner_item_on_ok(result)
