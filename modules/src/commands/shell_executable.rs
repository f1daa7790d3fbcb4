//! The shell that the operator chose for a host.

use anyhow::{Result, ensure};

use crate::Setting;

impl Setting<'_> {
    /// `executable` of `ansible.cfg`, or `ANSIBLE_EXECUTABLE`.
    pub(crate) fn configured_shell(&self) -> String {
        let config = self.library.config();
        let configured = config.text("defaults", "executable", &["ANSIBLE_EXECUTABLE"]);
        configured.filter(|shell| !shell.is_empty()).unwrap_or_else(|| "/bin/sh".into())
    }

    /// `ansible_shell_executable`, or else the configured one.
    ///
    /// # Errors
    /// If it has arguments. Ansible starts every module through it, so that `bash -l` would change what each one does.
    pub(crate) fn shell(&self) -> Result<String> {
        let own = self.host_vars.get::<String>("ansible_shell_executable")?;
        let shell =
            own.filter(|shell| !shell.is_empty()).unwrap_or_else(|| self.configured_shell());
        ensure!(
            !shell.contains(char::is_whitespace),
            "executable and ansible_shell_executable must name one program; '{shell}' is not supported"
        );
        Ok(shell)
    }
}
