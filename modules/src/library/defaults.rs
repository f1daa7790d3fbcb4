//! Which entries of `module_defaults` apply to a module.

use muster_inventory::Value;

use super::search::split;
use super::{CORE, Library, Module};

/// The longest chain of groups that extend each other. A longer one is taken for a cycle.
const MAX_GROUP_DEPTH: usize = 8;

impl Library {
    /// The `module_defaults` entries that apply to `module`: first those of its groups, and last
    /// its own.
    pub fn defaults_for<'a>(
        &self,
        module: &Module,
        all: &'a [(String, Value)],
        collections: &[String],
    ) -> Vec<&'a Value> {
        let names_module =
            |name: &str| self.find(name, collections).is_ok_and(|named| named.is_same(module));
        let innermost = |name: &str| all.iter().rfind(|(key, _)| key == name);
        let full_name = match module {
            Module::Native(_) => None,
            Module::Bridged(bridged) => Some(&bridged.name),
            Module::Action(action) => Some(&action.module),
        };
        let of_groups = all.iter().filter_map(|(name, _)| {
            let group = name.strip_prefix("group/")?;
            innermost(name).filter(|_| {
                full_name
                    .is_some_and(|module| self.is_in_group(module, group, CORE, MAX_GROUP_DEPTH))
            })
        });
        let of_module =
            all.iter().rfind(|(name, _)| !name.starts_with("group/") && names_module(name));
        of_groups.chain(of_module).map(|(_, defaults)| defaults).collect()
    }

    /// Whether `module` is in the action group `group`. A name without a collection belongs to the
    /// collection `home`.
    fn is_in_group(&self, module: &str, group: &str, home: &str, depth_left: usize) -> bool {
        let (home, group) = if group.contains('.') { split(group) } else { (home, group) };
        let Some(collection) = self.collection(home) else { return false };
        let Some(depth_left) = depth_left.checked_sub(1) else { return false };
        let includes_module = |entry: &Value| match entry.as_str() {
            Some(name) => name == module || split(module) == (home, name),
            None => {
                let extended =
                    entry.get("metadata").and_then(|metadata| metadata.get("extend_group"));
                extended.is_some_and(|groups| {
                    groups
                        .one_or_many()
                        .iter()
                        .any(|other| self.is_in_group(module, &other.to_string(), home, depth_left))
                })
            }
        };
        collection.group(group).is_ok_and(|entries| entries.iter().any(includes_module))
    }
}
