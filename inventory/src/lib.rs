//! Internal to muster: values, YAML, vault, templates, inventories and variables.
