//! The shell that the operator chose for a host.

use anyhow::{Result, ensure};

use crate::TaskContext;
use crate::files::base_name;

/// Programs that are known to do nothing but run the command that they are given.
const PLAIN_SHELLS: &[&str] =
    &["sh", "ash", "bash", "dash", "ksh", "ksh93", "mksh", "oksh", "pdksh", "posh", "yash", "zsh"];

impl TaskContext<'_> {
    /// `executable` of `ansible.cfg`, or `ANSIBLE_EXECUTABLE`.
    pub(crate) fn configured_shell(&self) -> String {
        let config = self.library.config();
        let configured = config.text("defaults", "executable", &["ANSIBLE_EXECUTABLE"]);
        configured.filter(|shell| !shell.is_empty()).unwrap_or_else(|| "/bin/sh".into())
    }

    /// `ansible_shell_executable`, or else the configured one. Warns if it may be a wrapper.
    ///
    /// # Errors
    /// Fails if the value has arguments. Ansible starts every module through this shell, so a value
    /// such as `bash -l` would change what each module does.
    pub(crate) fn shell(&self) -> Result<String> {
        let of_host = self.host_vars.get::<String>("ansible_shell_executable")?;
        let shell =
            of_host.filter(|shell| !shell.is_empty()).unwrap_or_else(|| self.configured_shell());
        ensure!(
            !shell.contains(char::is_whitespace),
            "executable and ansible_shell_executable must name one program; '{shell}' is not \
             supported"
        );
        if !PLAIN_SHELLS.contains(&base_name(&shell)) {
            self.run.warn(format!(
                "'{shell}', from executable or ansible_shell_executable, is not a known shell. \
                 Only shell, raw and script run under it; Ansible starts every module through it"
            ));
        }
        Ok(shell)
    }
}
