//! How the releases' modules differ.

use std::fmt::Display;

use anyhow::{Result, bail};

use super::Release;

impl Release {
    /// Fails if this release lacks `what`, which `removed_in` dropped. The error names the setting.
    pub fn require_not_removed(self, removed_in: Self, what: impl Display) -> Result<()> {
        match Self::ALL.into_iter().rfind(|release| !release.has(removed_in)) {
            Some(last) if self.has(removed_in) => {
                bail!("ansible-core {removed_in} removed {what}, and {}", self.advice(last))
            }
            _ => Ok(()),
        }
    }

    /// The minor versions of Python 3 that are looked for on a host, the preferred one first.
    pub fn host_pythons(self) -> impl Iterator<Item = u8> {
        let versions = match self {
            Self::V2_18 | Self::V2_19 => 8..=13,
            Self::V2_20 | Self::V2_21 => 9..=14,
            Self::V2_22 => 9..=15,
        };
        versions.rev()
    }

    /// Whether a null in a list of text is empty text. Before, it is an error.
    pub fn reads_null_items_as_empty(self) -> bool {
        self.has(Self::V2_19)
    }

    /// Whether a module's registered result says, as `ansible_parsed`, that its output was JSON.
    pub fn marks_results_as_parsed(self) -> bool {
        self.has(Self::V2_22)
    }

    /// Whether `assemble` runs in check mode. Before, it is skipped.
    pub fn assembles_in_check_mode(self) -> bool {
        self.has(Self::V2_19)
    }

    /// Whether a job's `started` and `finished` are booleans, and not 0 or 1.
    pub fn job_flags_are_booleans(self) -> bool {
        self.has(Self::V2_19)
    }

    /// Whether text in `assert`'s `that` is a condition as it is written, and is not templated
    /// first.
    pub fn assert_takes_text_as_condition(self) -> bool {
        self.has(Self::V2_19)
    }

    /// Whether `debug` shows the cause in place of an undefined `var`, and warns.
    pub fn debug_marks_undefined_variable(self) -> bool {
        self.has(Self::V2_19)
    }

    /// Whether a command that is missing, or given twice, is an error in the arguments. Before, it
    /// is a result with the `rc` 256.
    pub fn command_checks_its_form_as_arguments(self) -> bool {
        self.has(Self::V2_19)
    }

    /// Whether a command that cannot start has a `msg` without the system's reason.
    pub fn keeps_os_error_out_of_message(self) -> bool {
        self.has(Self::V2_19)
    }

    /// Whether `copy` with `remote_src` copies a folder whole if `dest` does not exist. Before, it
    /// makes the folder and merges into it.
    pub fn copies_new_remote_folder_whole(self) -> bool {
        self.has(Self::V2_19)
    }

    /// Whether `file` has a `diff` only when diffs are asked for.
    pub fn file_returns_diff_only_if_asked(self) -> bool {
        self.has(Self::V2_19)
    }

    /// Whether `get_url` reads lines such as `SHA256 (name) = digits` in a list of checksums.
    pub fn reads_bsd_checksum_lists(self) -> bool {
        self.has(Self::V2_19)
    }

    /// Whether `get_url` takes the file name from any `Content-Disposition`, and not only from an
    /// attachment's.
    pub fn takes_file_name_of_inline_download(self) -> bool {
        self.has(Self::V2_19)
    }

    /// Whether `set_fact` leaves text such as `yes` as text.
    pub fn set_fact_keeps_boolean_words(self) -> bool {
        self.has(Self::V2_19)
    }

    /// Whether the messages of `slurp` start with a capital letter.
    pub fn slurp_capitalizes_errors(self) -> bool {
        self.has(Self::V2_19)
    }

    /// Whether `tempfile` refuses a slash in `prefix` and `suffix`.
    pub fn tempfile_refuses_paths_in_name(self) -> bool {
        self.has(Self::V2_19)
    }

    /// Whether an rpm's `epoch` and `arch` in `package_facts` are always text, `None` included.
    pub fn rpm_facts_are_text(self) -> bool {
        self.has(Self::V2_19)
    }

    /// Whether `package_facts` passes over a manager that has no packages.
    pub fn package_facts_needs_packages(self) -> bool {
        self.has(Self::V2_19)
    }

    /// Whether an argument spec takes null for empty text.
    pub fn null_converts_to_empty_text(self) -> bool {
        self.has(Self::V2_19)
    }

    /// Whether an argument spec's errors say `int`, and not `<class 'int'>`.
    pub fn names_types_plainly(self) -> bool {
        self.has(Self::V2_19)
    }

    /// Whether an exception that ends a Python module becomes the result's `msg`. Before, the module
    /// counts as crashed.
    pub fn reports_module_exception_as_message(self) -> bool {
        self.has(Self::V2_19)
    }

    /// Whether `lineinfile`, `blockinfile` and `replace` decode the whole file and match its
    /// characters. A file that is not in the encoding is then an error, and `lineinfile` and
    /// `replace` turn every line end into `\n`.
    pub fn edits_files_as_text(self) -> bool {
        self.has(Self::V2_20)
    }

    /// Whether `copy` of a folder leaves the attributes of an existing subfolder that gets a file.
    pub fn copy_leaves_folders_that_hold_files(self) -> bool {
        self.has(Self::V2_20)
    }

    /// Whether `include_vars` refuses text for `extensions`. Before, each letter is an extension.
    pub fn include_vars_needs_list_of_extensions(self) -> bool {
        self.has(Self::V2_20)
    }

    /// Whether `apt` marks all that a `deb` depends on as automatically installed.
    pub fn marks_dependencies_of_deb_automatic(self) -> bool {
        self.has(Self::V2_20)
    }

    /// Whether the `msg` of a failed command is a whole sentence.
    pub fn command_failure_is_a_sentence(self) -> bool {
        self.has(Self::V2_21)
    }

    /// Whether `copy` with `remote_src` gives `directory_mode` to the top folder.
    pub fn remote_copy_takes_directory_mode(self) -> bool {
        self.has(Self::V2_21)
    }

    /// Whether `stat` and `find` report `disk_usage_bytes`.
    pub fn reports_disk_usage(self) -> bool {
        self.has(Self::V2_21)
    }

    /// Whether `find` words a file that it cannot decode as `Failed to decode the file 'path'`.
    pub fn find_quotes_undecodable_file(self) -> bool {
        self.has(Self::V2_21)
    }

    /// Whether `getent` refuses an empty `split`.
    pub fn getent_refuses_empty_split(self) -> bool {
        self.has(Self::V2_21)
    }

    /// Whether a new file of `deb822_repository` keeps the capitals and punctuation of `name`.
    pub fn keeps_name_of_deb822_source(self) -> bool {
        self.has(Self::V2_21)
    }

    /// Whether `iptables` names each match only once in a rule.
    pub fn iptables_loads_match_once(self) -> bool {
        self.has(Self::V2_21)
    }

    /// Whether `editable` of `pip` applies to every name, and not only to the first.
    pub fn pip_edits_every_name(self) -> bool {
        self.has(Self::V2_21)
    }

    /// Whether `append` without `groups` is an error of `user`, and not a warning.
    pub fn user_append_needs_groups(self) -> bool {
        self.has(Self::V2_21)
    }

    /// Whether `user` reports the groups that the user is in, and not those that the task names.
    pub fn user_reports_all_groups(self) -> bool {
        self.has(Self::V2_21)
    }

    /// Whether `user` never creates a home such as `/nonexistent`.
    pub fn user_skips_placeholder_home(self) -> bool {
        self.has(Self::V2_21)
    }

    /// Whether `user` only warns of `seuser` on a host where SELinux is off.
    pub fn user_ignores_seuser_without_selinux(self) -> bool {
        self.has(Self::V2_21)
    }

    /// Whether a `debug` that its `verbosity` skips has a `msg`.
    pub fn skipped_debug_has_message(self) -> bool {
        self.has(Self::V2_22)
    }

    /// Whether what is typed at a `pause` without `echo` is masked afterwards.
    pub fn hidden_answer_is_secret(self) -> bool {
        self.has(Self::V2_22)
    }

    /// Whether `git` needs `force` to drop a branch's local commits.
    pub fn git_keeps_local_commits(self) -> bool {
        self.has(Self::V2_22)
    }

    /// Whether `apt_repository` refuses a source that lacks a suite or a component.
    pub fn checks_fields_of_apt_source(self) -> bool {
        self.has(Self::V2_22)
    }

    /// Whether the `msg` of a failed `get_url` includes the server's reply.
    pub fn get_url_failure_has_reason(self) -> bool {
        self.has(Self::V2_22)
    }
}
