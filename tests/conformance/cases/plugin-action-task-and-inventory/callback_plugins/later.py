from pathlib import Path

from ansible.plugins.callback import CallbackBase


class CallbackModule(CallbackBase):
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "aggregate"
    CALLBACK_NAME = "later"
    tags = ()

    def v2_playbook_on_play_start(self, play):
        self.play = play
        self.hostvars = play.get_variable_manager().get_vars(play=play)["hostvars"]

    def v2_playbook_on_task_start(self, task, **kwargs):
        self.tags = [*self.tags, *sorted(task.tags)]

    def v2_runner_on_ok(self, result):
        self.host = result._host

    def v2_playbook_on_stats(self, stats):
        variables = self.play.get_variable_manager().get_vars(play=self.play, host=self.host)
        seen = [*self.tags, self.hostvars["h1"]["late_fact"], variables["settings"]["port"]]
        Path("out/callback.txt").write_text(" ".join(map(str, seen)))
