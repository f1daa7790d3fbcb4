//! Filters that pick from a list or regroup it.

use anyhow::{Context, Result, ensure};

use crate::limits::ensure_fits;
use crate::template::Random;
use crate::template::call::{Builtin, Call, builtin, collect_limited};
use crate::value::Value;

pub(super) const FILTERS: &[Builtin] = &[
    builtin("random", "start step seed", random).varying(),
    builtin("shuffle", "seed", |call| {
        let mut items = call.items()?.to_vec();
        Random::new(call.optional("seed").filter(|seed| seed.is_true())).shuffle(&mut items)?;
        Ok(items.into())
    })
    .varying(),
    builtin("permutations", "r", |call| selections(call, false)),
    builtin("combinations", "r", |call| selections(call, true)),
    builtin("slice", "slices fill_with", slice),
];

fn random(call: &Call<'_>) -> Result<Value> {
    let mut random = Random::new(call.optional("seed"));
    let Value::Int(end) = call.input else { return random.choose(&call.items()?) };
    let start = i128::from(call.integer("start")?.unwrap_or(0));
    let step = i128::from(call.integer("step")?.filter(|step| *step != 0).unwrap_or(1));
    let choices = (i128::from(end) - start + step - step.signum()) / step;
    let chosen = i128::from(random.below(choices.try_into().unwrap_or(0))?);
    Ok(i64::try_from(start + step * chosen)?.into())
}

/// Every way to take `r` items; in their own order only, if `ordered`.
fn selections(call: &Call<'_>, ordered: bool) -> Result<Value> {
    let items = call.items()?;
    let length = call.size("r")?.unwrap_or(items.len());
    let mut ways: Vec<Vec<usize>> =
        if length > items.len() { Vec::new() } else { vec![Vec::new()] };
    for taken in 0..length.min(items.len()) {
        let mut longer = Vec::new();
        for way in &ways {
            let range = if ordered {
                way.last().map_or(0, |last| last + 1)..items.len() + taken + 1 - length
            } else {
                0..items.len()
            };
            longer.extend(
                range
                    .filter(|index| !way.contains(index))
                    .map(|index| [&way[..], &[index]].concat()),
            );
            ensure_fits(longer.len(), length * size_of::<Value>())?;
        }
        ways = longer;
    }
    collect_limited(
        ways.iter().map(|way| Ok(Value::tuple(way.iter().map(|&index| items[index].clone())))),
    )
}

fn slice(call: &Call<'_>) -> Result<Value> {
    let items = call.items()?;
    let count = call.size("slices")?.context("the number of slices is missing")?;
    ensure!(count > 0, "the number of slices must be positive");
    let each = items.len() / count;
    let longer = items.len() % count;
    let mut rest = items.iter();
    collect_limited((0..count).map(|index| {
        let own = rest.by_ref().take(each + usize::from(index < longer));
        Ok(own.chain(call.optional("fill_with").filter(|_| index >= longer)).collect())
    }))
}
