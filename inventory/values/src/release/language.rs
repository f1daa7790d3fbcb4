//! How the releases differ in inventories, templates and playbooks.

use super::Release;

/// Inventories and the fact cache.
impl Release {
    pub fn reads_ini_files_in_folders(self) -> bool {
        self.has(Self::V2_19)
    }

    /// Whether the old name `collections_paths` and its environment variable are read.
    pub fn reads_collections_paths(self) -> bool {
        !self.has(Self::V2_19)
    }

    /// Whether text that `compose` works out is marked as unsafe.
    pub fn distrusts_composed_text(self) -> bool {
        self.has(Self::V2_19)
    }

    /// Whether the expressions of `compose` and `keyed_groups` may call a lookup.
    pub fn composes_with_lookups(self) -> bool {
        self.has(Self::V2_19)
    }

    /// Whether `omit` is defined in every template, even in an inventory plugin's rule.
    pub fn has_global_omit(self) -> bool {
        self.has(Self::V2_19)
    }

    /// Whether an installation passes over the versions whose `requires_ansible` is not met.
    pub fn skips_collections_for_other_releases(self) -> bool {
        self.has(Self::V2_21)
    }

    /// Whether `--list` names its format in `_meta`. JSON then sorts keys as text, `--host` marks no
    /// text as unsafe, and YAML has no aliases for dates or for the variables on a host's line.
    pub fn lists_inventory_with_profile(self) -> bool {
        self.has(Self::V2_19)
    }

    /// Whether the `jsonfile` cache has a schema's prefix on its files and a wrapper inside them.
    pub fn wraps_cached_facts(self) -> bool {
        self.has(Self::V2_19)
    }

    /// Whether `persist_metadata` can turn that prefix and wrapper off.
    pub fn can_cache_plain_facts(self) -> bool {
        self.has(Self::V2_22)
    }
}

/// Templates.
impl Release {
    /// Whether a template that outputs one value gives that value, one that outputs nothing gives
    /// null, and text stays text whatever it looks like. A final result then has lists in place of
    /// tuples, and no `omit` inside it.
    pub fn has_typed_templates(self) -> bool {
        self.has(Self::V2_19)
    }

    /// Whether an entry of a list or dictionary is templated only when it is read, and an undefined
    /// value or an error passes through filters until something uses it.
    pub fn evaluates_lazily(self) -> bool {
        self.has(Self::V2_19)
    }

    /// Whether a condition is an expression, and not a template that gives one.
    pub fn has_expression_conditions(self) -> bool {
        self.has(Self::V2_19)
    }

    /// The default of the setting `allow_broken_conditionals`.
    pub fn allows_broken_conditionals(self) -> bool {
        !self.has(Self::V2_19)
    }

    /// Whether a variable `ansible_managed` wins over the setting in a template file.
    pub fn prefers_ansible_managed_variable(self) -> bool {
        self.has(Self::V2_19)
    }

    /// Whether `bool` and the `timedout` test always give a boolean, and `from_yaml_all` of null
    /// gives a list.
    pub fn has_consistent_filter_types(self) -> bool {
        self.has(Self::V2_19)
    }

    /// Whether `pprint` sorts and wraps a list or dictionary. Later it prints one as it is.
    pub fn pretty_prints_containers(self) -> bool {
        !self.has(Self::V2_19)
    }

    /// Whether `ansible_run_tags` is a tuple, and not a list, when no tags are given.
    pub fn has_tuple_of_run_tags(self) -> bool {
        self.has(Self::V2_19)
    }

    /// Whether the message of `mandatory` has two spaces after the variable's name.
    pub fn doubles_space_in_mandatory(self) -> bool {
        !self.has(Self::V2_19)
    }

    /// Whether `password_hash` refuses every scheme that its documentation does not list.
    pub fn hashes_only_listed_schemes(self) -> bool {
        self.has(Self::V2_19)
    }

    /// Whether a given salt goes through libxcrypt's `crypt_gensalt`, which encodes it anew.
    pub fn encodes_given_salts(self) -> bool {
        self.has(Self::V2_21)
    }

    /// Whether `regex_escape` has the type `posix_extended`.
    pub fn escapes_extended_patterns(self) -> bool {
        self.has(Self::V2_22)
    }

    /// Whether output masks what the `password` lookup and the `vault` and `unvault` filters handle.
    pub fn masks_looked_up_secrets(self) -> bool {
        self.has(Self::V2_22)
    }

    /// Whether `strftime` formats a local time that has no zone.
    pub fn formats_naive_times(self) -> bool {
        self.has(Self::V2_21)
    }

    /// Whether a dictionary given to `with_NAME` is one term, and not a term for each key.
    pub fn loops_over_whole_dictionary(self) -> bool {
        self.has(Self::V2_19)
    }

    /// Whether `sequence` works with named arguments alone.
    pub fn has_sequence_without_terms(self) -> bool {
        self.has(Self::V2_19)
    }

    /// Where `first_found` looks when it is not a task's loop.
    pub fn first_found_folder(self) -> FirstFoundFolder {
        match self {
            Self::V2_18 => FirstFoundFolder::Files,
            Self::V2_19 | Self::V2_20 => FirstFoundFolder::None,
            Self::V2_21 | Self::V2_22 => FirstFoundFolder::OfTask,
        }
    }
}

/// The subfolder of a role or play in which `first_found` looks first.
pub enum FirstFoundFolder {
    Files,
    None,
    /// `templates`, `vars` or `files`, by the name of the task's module.
    OfTask,
}

/// Plays and their results.
impl Release {
    /// Whether a loop goes on after an item whose condition or arguments cannot be evaluated.
    pub fn continues_loop_after_error(self) -> bool {
        self.has(Self::V2_19)
    }

    /// Whether a failed result has the key `exception`.
    pub fn marks_failures_with_exception(self) -> bool {
        self.has(Self::V2_19)
    }

    /// Whether `true`, `none` and Jinja's other constants are refused as names of variables.
    pub fn refuses_constants_as_names(self) -> bool {
        self.has(Self::V2_19)
    }

    /// Whether a task's conditions and `register` can read `_task`, and results record the outcome
    /// of every condition. A loop's result then lacks `skipped` unless it is true, its errors are
    /// ignored if any item ignores them, and a label that fails is only a warning.
    pub fn has_unified_results(self) -> bool {
        self.has(Self::V2_21)
    }

    /// Whether an action plugin adds a host or a group by returning `add_host` or `add_group`.
    pub fn takes_inventory_changes_from_results(self) -> bool {
        !self.has(Self::V2_21)
    }

    /// Whether `any_errors_fatal` and `ignore_errors` are templated before they decide if the other
    /// hosts go on. Before, a template in either counts as true.
    pub fn templates_fatal_keywords(self) -> bool {
        self.has(Self::V2_21)
    }

    /// Whether a missing `tasks_from` or the like fails the task, and not the whole run.
    pub fn rescues_missing_role_files(self) -> bool {
        self.has(Self::V2_21)
    }

    /// Whether an empty `delegate_to` is an error even if it is no template.
    pub fn refuses_empty_delegate(self) -> bool {
        self.has(Self::V2_22)
    }
}
