//! Filters that pick from a list or regroup it.

use anyhow::{Context, Result, ensure};
use muster_values::Value;
use muster_values::limits::ensure_fits;

use crate::Random;
use crate::call::{Builtin, Call, builtin, collect_limited};
use crate::phrase::phrase;

pub(crate) const FILTERS: &[Builtin] = &[
    builtin("random", "start step seed", random).volatile(),
    builtin("shuffle", "seed", |call| {
        // As in Ansible, what has no items is passed on.
        let Ok(items) = call.items() else { return Ok(call.input.clone()) };
        let mut items = items.to_vec();
        Random::new(call.optional("seed").filter(|seed| seed.is_true())).shuffle(&mut items)?;
        Ok(items.into())
    })
    .volatile(),
    builtin("permutations", "r", |call| selections(call, false)),
    builtin("combinations", "r", |call| selections(call, true)),
    builtin("slice", "slices fill_with", slice),
];

fn random(call: &Call<'_>) -> Result<Value> {
    let mut random = Random::new(call.optional("seed"));
    if let Value::BigInt(end) = &call.input {
        let start = call.integer("start")?.unwrap_or(0);
        let step = call.integer("step")?.filter(|step| *step != 0).unwrap_or(1);
        let choices = (&**end - start + step - step.signum()) / step;
        return Ok((random.below_large(&choices)? * step + start).into());
    }
    let Value::Int(end) = call.input else {
        let is_given = |name| call.given(name).is_some_and(Value::is_true);
        ensure!(
            !is_given("start") && !is_given("step"),
            "start and step can only be used with an integer"
        );
        let items = call.items().ok();
        return random
            .choose(&items.ok_or_else(|| {
                phrase!("random can only be used on a list, text or an integer")
            })?);
    };
    let start = i128::from(call.integer("start")?.unwrap_or(0));
    let step = i128::from(call.integer("step")?.filter(|step| *step != 0).unwrap_or(1));
    let choices = (i128::from(end) - start + step - step.signum()) / step;
    let chosen = i128::from(random.below(choices.try_into().unwrap_or(0))?);
    Ok(i64::try_from(start + step * chosen)?.into())
}

/// Lists every way to pick `r` items: the combinations if `keep_order` is true, and otherwise the
/// permutations.
fn selections(call: &Call<'_>, keep_order: bool) -> Result<Value> {
    let items = call.items()?;
    let length = call.size("r")?.unwrap_or(items.len());
    let mut index_lists: Vec<Vec<usize>> =
        if length > items.len() { Vec::new() } else { vec![Vec::new()] };
    for taken in 0..length.min(items.len()) {
        let mut extended = Vec::new();
        for indices in &index_lists {
            let range = if keep_order {
                indices.last().map_or(0, |last| last + 1)..items.len() + taken + 1 - length
            } else {
                0..items.len()
            };
            extended.extend(
                range
                    .filter(|index| !indices.contains(index))
                    .map(|index| [&indices[..], &[index]].concat()),
            );
            ensure_fits(extended.len(), length * size_of::<Value>())?;
        }
        index_lists = extended;
    }
    collect_limited(
        index_lists
            .iter()
            .map(|indices| Ok(Value::tuple(indices.iter().map(|&index| items[index].clone())))),
    )
}

fn slice(call: &Call<'_>) -> Result<Value> {
    let items = call.items()?;
    let count = call.size("slices")?.context("the number of slices is missing")?;
    ensure!(count > 0, "the number of slices must be positive");
    let base_length = items.len() / count;
    let longer_count = items.len() % count;
    let mut rest = items.iter();
    collect_limited((0..count).map(|index| {
        let slice_items = rest.by_ref().take(base_length + usize::from(index < longer_count));
        Ok(slice_items
            .chain(call.optional("fill_with").filter(|_| index >= longer_count))
            .collect())
    }))
}
