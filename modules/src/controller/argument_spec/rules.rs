//! The rules of an argument spec that tie options to each other, such as `mutually_exclusive`.
//!
//! Each function takes the option that has the rules, and the values below it.

use muster_inventory::{Map, Value};

use super::{items, joined};

pub(super) fn exclusion_error(option: &Value, given: &Map) -> Option<String> {
    let groups = items(option, "mutually_exclusive").iter();
    let broken = groups.filter(|names| present(names, given) > 1);
    let listed: Vec<_> = broken.map(|names| joined(names.one_or_many(), "|")).collect();
    (!listed.is_empty())
        .then(|| format!("parameters are mutually exclusive: {}", listed.join(", ")))
}

/// The first broken rule of each kind that requires an option. A default counts as given.
pub(super) fn requirement_errors(option: &Value, given: &Map) -> Vec<String> {
    let is_partial =
        |names: &&Value| (1..names.one_or_many().len()).contains(&present(names, given));
    let together = items(option, "required_together").iter().find(is_partial);
    let one_of = items(option, "required_one_of").iter().find(|names| present(names, given) == 0);
    let listed = |names: &Value| joined(names.one_or_many(), ", ");
    let errors = [
        together.map(|names| format!("parameters are required together: {}", listed(names))),
        one_of.map(|names| format!("one of the following is required: {}", listed(names))),
        items(option, "required_if").iter().find_map(|rule| required_if(rule, given)),
        required_by(option, given),
    ];
    errors.into_iter().flatten().collect()
}

/// `rule` lists an option, its value, the options that it then needs, and whether one of those is
/// enough.
fn required_if(rule: &Value, given: &Map) -> Option<String> {
    let [name, value, needed, rest @ ..] = rule.one_or_many() else { return None };
    let needed = needed.one_or_many();
    let missing: Vec<_> = needed.iter().filter(|name| !given.contains_key(*name)).collect();
    let one_is_enough = rest.first().is_some_and(Value::is_true);
    let is_met = missing.is_empty() || one_is_enough && missing.len() < needed.len();
    if is_met || given.get(name) != Some(value) {
        return None;
    }
    let quantifier = if one_is_enough { "any" } else { "all" };
    let missing = joined(missing, ", ");
    Some(format!("{name} is {value} but {quantifier} of the following are missing: {missing}"))
}

fn required_by(option: &Value, given: &Map) -> Option<String> {
    let has_value = |name: &Value| given.get(name).is_some_and(|value| !value.is_null());
    let rules = option.get("required_by")?.as_map()?;
    rules.iter().filter(|(name, _)| has_value(name)).find_map(|(name, needed)| {
        let missing = joined(needed.one_or_many().iter().filter(|name| !has_value(name)), ", ");
        (!missing.is_empty())
            .then(|| format!("missing parameter(s) required by '{name}': {missing}"))
    })
}

/// How many of `names` are given.
fn present(names: &Value, given: &Map) -> usize {
    names.one_or_many().iter().filter(|name| given.contains_key(*name)).count()
}
