//! Over SSH, Ansible runs `raw` and `script` on a terminal. Playbooks see that in their output.

use anyhow::Result;
use muster_tasks::Script;

use crate::Call;
use crate::program::CommandResult;

impl Call<'_> {
    /// Runs `script`, and imitates a terminal if Ansible would use one: errors become part of the
    /// output, and each line ends in `\r\n`. `script` must join the two streams if `_m_is_terminal`
    /// is not empty.
    pub(super) async fn run_as_on_terminal(
        &self,
        script: Script,
        input: Vec<u8>,
    ) -> Result<CommandResult> {
        let is_terminal = self.would_have_terminal()?;
        if is_terminal {
            self.task.run.warn(
                "raw and script run without the terminal that Ansible gives them over SSH. \
                 If yours need none, set usetty = false (for paramiko, pty = false)",
            );
        }
        let script = script.var("_m_is_terminal", if is_terminal { "yes" } else { "" });
        let mut result = self.run_script(script, input).await?;
        if is_terminal {
            result.stdout = result.stdout.replace('\n', "\r\n");
        }
        Ok(result)
    }

    fn would_have_terminal(&self) -> Result<bool> {
        if self.connection()?.address().is_none() {
            return Ok(false);
        }
        let config = self.task.library.config();
        let plugin = self.task.host_vars.get::<String>("ansible_connection")?;
        if plugin.is_some_and(|name| name.contains("paramiko")) {
            return Ok(config
                .flag("paramiko_connection", "pty", &["ANSIBLE_PARAMIKO_PTY"])?
                .unwrap_or(true));
        }
        let configured = config.flag("ssh_connection", "usetty", &["ANSIBLE_SSH_USETTY"])?;
        Ok(self.task.host_vars.get("ansible_ssh_use_tty")?.or(configured).unwrap_or(true))
    }
}
