//! The options of the default callback.

use anyhow::Result;
use muster_inventory::Config;

use crate::output::printout::Stream;

pub struct Options {
    pub shows_ok: bool,
    pub shows_skipped: bool,
    pub shows_included: bool,
    pub shows_stats: bool,
    pub shows_host_starts: bool,
    pub shows_arguments: bool,
    pub shows_path_on_failure: bool,
    pub marks_check_mode: bool,
    pub failure_stream: Stream,
}

impl Options {
    pub fn read(config: &Config) -> Result<Self> {
        let setting =
            |key: &str| config.flag("defaults", key, &[&format!("ANSIBLE_{}", key.to_uppercase())]);
        let is_on = |key| anyhow::Ok(setting(key)? == Some(true));
        let old_skipped =
            config.flag("defaults", "display_skipped_hosts", &["DISPLAY_SKIPPED_HOSTS"])?;
        let hides_included = config.release().can_hide_includes()
            && setting("display_included_hosts")? == Some(false);
        Ok(Self {
            shows_ok: setting("display_ok_hosts")? != Some(false),
            shows_skipped: setting("display_skipped_hosts")?.or(old_skipped) != Some(false),
            shows_included: !hides_included,
            shows_stats: is_on("show_custom_stats")?,
            shows_host_starts: is_on("show_per_host_start")?,
            shows_arguments: is_on("display_args_to_stdout")?,
            shows_path_on_failure: is_on("show_task_path_on_failure")?,
            marks_check_mode: is_on("check_mode_markers")?,
            failure_stream: match is_on("display_failed_stderr")? {
                true => Stream::Stderr,
                false => Stream::Stdout,
            },
        })
    }
}
