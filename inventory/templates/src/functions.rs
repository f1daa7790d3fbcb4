//! Global functions.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use anyhow::{Result, bail};
use minijinja::value::Object;
use minijinja::{Error as JinjaError, ErrorKind, State, Value as Jinja};
use muster_values::limits::ensure_fits;
use muster_values::{Map, Value};

use crate::call::{Arguments, Builtin, Call, builtin};
use crate::lookups::lookup;
use crate::{dates, operators};

const LOOKUP_PARAMETERS: &str = "_plugin * errors wantlist **";

pub(crate) const FUNCTIONS: &[Builtin] = &[
    builtin("lookup", LOOKUP_PARAMETERS, |call| lookup(call, call.flag("wantlist")))
        .volatile()
        .taking_markers(),
    builtin("query", LOOKUP_PARAMETERS, |call| lookup(call, true)).volatile().taking_markers(),
    builtin("q", LOOKUP_PARAMETERS, |call| lookup(call, true)).volatile().taking_markers(),
    builtin("now", "utc fmt", dates::now).volatile(),
    builtin("range", "*", range),
    builtin("dict", "* **", |call| Ok(dictionary(&call.rest)?.into())).taking_undefined(),
    builtin("undef", "hint", |call| {
        Ok(Value::undefined(call.string_or("hint", "it must be set")?))
    }),
];

fn range(call: &Call<'_>) -> Result<Value> {
    let bounds: Option<Vec<_>> = call.rest.positional.iter().map(Value::as_int).collect();
    let (start, stop, step) = match bounds.as_deref() {
        Some(&[stop]) => (0, stop, 1),
        Some(&[start, stop]) => (start, stop, 1),
        Some(&[start, stop, step]) if step != 0 => (start, stop, step),
        _ => bail!("expected one to three integers, and a step other than zero"),
    };
    ensure_fits(operators::step_count(start, stop, step), size_of::<Value>())?;
    let numbers = operators::steps(start, stop, step);
    Ok(if call.release().has_typed_templates() { Value::range(numbers) } else { numbers.collect() })
}

/// Python's `dict(...)`.
pub(crate) fn dictionary(arguments: &Arguments) -> Result<Map> {
    let mut map = Map::new();
    match &arguments.positional[..] {
        [] => {}
        [source @ (Value::Map(_) | Value::Lazy(_))] => {
            map.clone_from(&*operators::entries(source)?)
        }
        [pairs] => {
            for pair in operators::items(pairs)?.iter() {
                let Some([key, value]) = pair.defined()?.as_list() else {
                    bail!("expected pairs of a key and a value")
                };
                map.insert(key.defined()?.clone(), value.clone());
            }
        }
        _ => bail!("expected at most one dictionary or list of pairs"),
    }
    map.extend(arguments.named.clone());
    Ok(map)
}

/// Jinja's `cycler`.
#[derive(Debug)]
pub(crate) struct Cycler {
    items: Vec<Jinja>,
    position: AtomicUsize,
}

impl Cycler {
    pub fn of(items: Vec<Jinja>) -> Jinja {
        Jinja::from_object(Self { items, position: AtomicUsize::new(0) })
    }

    fn at(&self, index: usize) -> Option<Jinja> {
        self.items.get(index.checked_rem(self.items.len())?).cloned()
    }
}

impl Object for Cycler {
    fn get_value(self: &Arc<Self>, key: &Jinja) -> Option<Jinja> {
        self.at(self.position.load(Relaxed)).filter(|_| key.as_str() == Some("current"))
    }

    fn call_method(
        self: &Arc<Self>,
        _: &mut State<'_, '_>,
        name: &str,
        _: &[Jinja],
    ) -> Result<Jinja, JinjaError> {
        match name {
            "next" => Ok(self.at(self.position.fetch_add(1, Relaxed)).unwrap_or_default()),
            "reset" => {
                self.position.store(0, Relaxed);
                Ok(().into())
            }
            _ => Err(ErrorKind::UnknownMethod.into()),
        }
    }
}
