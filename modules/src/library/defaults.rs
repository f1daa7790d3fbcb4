//! Which entries of `module_defaults` apply to a module.

use muster_inventory::Value;

use super::search::split;
use super::{CORE, Library, Module};

/// Groups that extend each other further than this form a circle.
const EXTENSIONS: usize = 8;

impl Library {
    /// Those of its groups, and last its own.
    pub fn defaults_for<'a>(
        &self,
        module: &Module,
        all: &'a [(String, Value)],
        collections: &[String],
    ) -> Vec<&'a Value> {
        let means_it =
            |name: &str| self.find(name, collections).is_ok_and(|named| named.is_same(module));
        let innermost = |name: &str| all.iter().rfind(|(own, _)| own == name);
        let of_groups =
            all.iter().filter_map(|(name, _)| match (name.strip_prefix("group/"), module) {
                (Some(group), Module::Foreign(foreign))
                    if self.is_in_group(&foreign.name, group, CORE, EXTENSIONS) =>
                {
                    innermost(name)
                }
                _ => None,
            });
        let own = all.iter().rfind(|(name, _)| !name.starts_with("group/") && means_it(name));
        of_groups.chain(own).map(|(_, defaults)| defaults).collect()
    }

    /// Names that have no collection are of `home`.
    fn is_in_group(&self, module: &str, group: &str, home: &str, extensions: usize) -> bool {
        let (home, group) = if group.contains('.') { split(group) } else { (home, group) };
        let (Some(collection), Some(extensions)) =
            (self.collection(home), extensions.checked_sub(1))
        else {
            return false;
        };
        let has_it = |entry: &Value| match entry.as_str() {
            Some(name) => name == module || split(module) == (home, name),
            None => {
                let extended = entry.get("metadata").and_then(|about| about.get("extend_group"));
                extended.is_some_and(|groups| {
                    groups
                        .one_or_many()
                        .iter()
                        .any(|other| self.is_in_group(module, &other.to_string(), home, extensions))
                })
            }
        };
        collection.group(group).is_ok_and(|entries| entries.iter().any(has_it))
    }
}
