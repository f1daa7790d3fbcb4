//! Over SSH, Ansible runs `raw` and `script` on a terminal. Playbooks see that in their output.

use anyhow::Result;
use muster_tasks::Script;

use crate::Call;
use crate::program::Ran;

impl Call<'_> {
    /// On a terminal, errors are part of the output, and each line ends in `\r\n`.
    /// `script` joins the two streams if `_m_is_terminal` is not empty.
    pub(super) async fn launch_as_on_terminal(
        &self,
        script: Script,
        input: Vec<u8>,
    ) -> Result<Ran> {
        let is_terminal = self.would_have_terminal()?;
        if is_terminal {
            self.setting.run.warn(
                "raw and script run without the terminal that Ansible gives them over SSH. \
                 If yours need none, set usetty = false (for paramiko, pty = false)",
            );
        }
        let script = script.var("_m_is_terminal", if is_terminal { "yes" } else { "" });
        let mut ran = self.launch(script, input).await?;
        if is_terminal {
            ran.stdout = ran.stdout.replace('\n', "\r\n");
        }
        Ok(ran)
    }

    fn would_have_terminal(&self) -> Result<bool> {
        if self.connection()?.address().is_none() {
            return Ok(false);
        }
        let config = self.setting.library.config();
        let plugin = self.setting.host_vars.get::<String>("ansible_connection")?;
        if plugin.is_some_and(|name| name.contains("paramiko")) {
            return Ok(config
                .flag("paramiko_connection", "pty", &["ANSIBLE_PARAMIKO_PTY"])?
                .unwrap_or(true));
        }
        let configured = config.flag("ssh_connection", "usetty", &["ANSIBLE_SSH_USETTY"])?;
        Ok(self.setting.host_vars.get("ansible_ssh_use_tty")?.or(configured).unwrap_or(true))
    }
}
