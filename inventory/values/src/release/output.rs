//! How the releases differ in what they print.

use super::Release;

impl Release {
    /// Whether a warning is broken into lines of the terminal's width.
    pub fn wraps_warnings(self) -> bool {
        !self.has(Self::V2_19)
    }

    /// Whether `-vvv` shows a module's arguments in its result, under `invocation`.
    pub fn shows_module_arguments(self) -> bool {
        !self.has(Self::V2_21)
    }

    /// Whether an error starts with `[ERROR]:`, and not with `ERROR!`.
    pub fn brackets_errors(self) -> bool {
        self.has(Self::V2_19)
    }

    /// Whether a failed task has an error, with the task's place, besides its result.
    pub fn explains_failed_tasks(self) -> bool {
        self.has(Self::V2_19)
    }

    /// Whether the label of an item that `no_log` hides says so, and is not `None`.
    pub fn labels_censored_items(self) -> bool {
        self.has(Self::V2_19)
    }

    /// Whether a loop that `no_log` hides has a line of its own after those of its items.
    pub fn summarizes_censored_loops(self) -> bool {
        !self.has(Self::V2_19)
    }

    /// Whether `debug` with `var` prints the loop's `ansible_loop_var`.
    pub fn shows_loop_var_in_debug(self) -> bool {
        !self.has(Self::V2_19)
    }

    /// Whether a delegate is shown with its address, as in `a -> b(192.0.2.1)`.
    pub fn shows_delegate_address(self) -> bool {
        !self.has(Self::V2_20)
    }

    /// Whether the number in `FAILED - RETRYING` counts the retry that is about to be made.
    pub fn counts_next_retry_as_left(self) -> bool {
        !self.has(Self::V2_21)
    }

    /// Whether `timer` and `profile_tasks` print a banner, as they do in the version of
    /// ansible.posix that comes with the release.
    pub fn gives_timings_a_banner(self) -> bool {
        self.has(Self::V2_19)
    }

    pub fn has_result_indentation(self) -> bool {
        self.has(Self::V2_20)
    }

    pub fn has_yaml_line_width(self) -> bool {
        self.has(Self::V2_21)
    }

    /// Whether it has the setting `display_included_hosts`.
    pub fn can_hide_includes(self) -> bool {
        self.has(Self::V2_21)
    }

    /// Whether callbacks get a loop's items without `failed` and `skipped`, as they get the loop.
    pub fn omits_status_of_items(self) -> bool {
        self.has(Self::V2_21)
    }

    /// Whether the result of an include says nothing of what is included.
    pub fn has_bare_include_results(self) -> bool {
        self.has(Self::V2_21)
    }

    /// Whether the result of a skipped `meta` task has `changed`.
    pub fn marks_skipped_meta_unchanged(self) -> bool {
        self.has(Self::V2_21)
    }

    /// Whether a secret is printed as `$REDACTED$`.
    pub fn redacts_secrets(self) -> bool {
        self.has(Self::V2_22)
    }
}
