//! The rules of an argument spec that tie options to each other, such as `mutually_exclusive`.

use muster_inventory::{Map, Value};

/// Whether `given` equals `wanted`, once it is converted to the type of `wanted`.
pub(super) fn is_same(given: &Value, wanted: &Value) -> bool {
    let has_boolean = matches!(given, Value::Bool(_)) || matches!(wanted, Value::Bool(_));
    given == wanted
        || given.to_string() == wanted.to_string()
        || has_boolean && given.as_flag() == wanted.as_flag()
}

/// One message for each rule of `argument` that `given` breaks. `options` describes the keys of
/// `given`.
pub(super) fn errors(argument: &Value, options: &Map, given: &Map) -> Vec<String> {
    let mut set = given.clone();
    for (name, option) in options {
        let aliased = items(option, "aliases").iter().find_map(|alias| given.get(alias));
        set.extend(aliased.map(|value| (name.clone(), value.clone())));
    }
    let mut errors = Vec::new();
    for names in items(argument, "mutually_exclusive") {
        if count_set(names, &set) > 1 {
            errors.push(format!("parameters are mutually exclusive: {}", joined(names, "|")));
        }
    }
    // For the other rules, a default counts as given.
    for (name, option) in options {
        if let Some(default) = option.get("default").filter(|default| !default.is_null()) {
            set.entry(name.clone()).or_insert_with(|| default.clone());
        }
    }
    for names in items(argument, "required_together") {
        if (1..names.one_or_many().len()).contains(&count_set(names, &set)) {
            errors.push(format!("parameters are required together: {}", joined(names, ", ")));
        }
    }
    for names in items(argument, "required_one_of") {
        if count_set(names, &set) == 0 {
            errors.push(format!("one of the following is required: {}", joined(names, ", ")));
        }
    }
    errors.extend(items(argument, "required_if").iter().filter_map(|rule| required_if(rule, &set)));
    let has_value = |name: &Value| set.get(name).is_some_and(|value| !value.is_null());
    for (name, needed) in argument.get("required_by").and_then(Value::as_map).into_iter().flatten()
    {
        if has_value(name) && !needed.one_or_many().iter().all(has_value) {
            errors.push(format!("'{name}' requires all of: {}", joined(needed, ", ")));
        }
    }
    errors
}

/// `rule` lists an option, its value, the options that it then needs, and whether one of those is
/// enough.
fn required_if(rule: &Value, set: &Map) -> Option<String> {
    let [name, value, needed, rest @ ..] = rule.one_or_many() else { return None };
    if !is_same(set.get(name)?, value) {
        return None;
    }
    let total = needed.one_or_many().len();
    let one_is_enough = rest.first().is_some_and(Value::is_true);
    let minimum = if one_is_enough { total.min(1) } else { total };
    let quantifier = if one_is_enough { "one" } else { "all" };
    (count_set(needed, set) < minimum).then(|| {
        format!("{name} is {value}, which requires {quantifier} of: {}", joined(needed, ", "))
    })
}

fn items<'a>(dictionary: &'a Value, key: &str) -> &'a [Value] {
    dictionary.get(key).and_then(Value::as_list).unwrap_or_default()
}

fn count_set(names: &Value, set: &Map) -> usize {
    names.one_or_many().iter().filter(|name| set.contains_key(*name)).count()
}

fn joined(names: &Value, separator: &str) -> String {
    names.one_or_many().iter().map(ToString::to_string).collect::<Vec<_>>().join(separator)
}
