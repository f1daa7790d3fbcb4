//! How the releases differ in inventories, templates and playbooks.
