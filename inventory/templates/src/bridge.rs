//! Converts values and errors between this crate and minijinja.

use std::fmt;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, Once};

use anyhow::{Result, anyhow, bail};
use minijinja::value::{Enumerator, Kwargs, Object, ObjectRepr, ValueKind};
use minijinja::{Error as JinjaError, ErrorKind, Value as Jinja};
use muster_values::{Content, Map, Undefined, Value, lock};

use crate::call::Arguments;
use crate::limits::TEMPLATE_STEPS;
use crate::{Scope, entry_path, operators};

/// A [`Value`] wrapped as a minijinja object. Methods such as `append` change it in place.
#[derive(Debug)]
pub(crate) struct WrappedValue {
    value: Mutex<Value>,
    /// The container that this value was taken from, and its key there, so that a change also
    /// updates the container.
    parent: Option<(Arc<WrappedValue>, Value)>,
    /// Bytes added in place since it was last measured.
    growth: AtomicUsize,
    unevaluated: Option<Unevaluated>,
}

/// A variable, or an entry of one, whose templates run only when it is used as a whole.
struct Unevaluated {
    scope: Arc<dyn Scope>,
    path: String,
    written: Value,
    evaluation: Once,
}

impl fmt::Debug for Unevaluated {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Unevaluated").field(&self.path).finish()
    }
}

impl WrappedValue {
    pub fn get(&self) -> Value {
        self.contents().clone()
    }

    fn contents(&self) -> MutexGuard<'_, Value> {
        if let Some(Unevaluated { scope, path, written, evaluation }) = &self.unevaluated {
            evaluation.call_once(|| {
                let value = scope.entry(path, written);
                *lock(&self.value) = value;
            });
        }
        lock(&self.value)
    }

    /// Reads the entry at `key` without running the templates of any other. Returns `None` if those
    /// have already run.
    pub fn unevaluated_part(self: &Arc<Self>, key: &Value) -> Result<Option<Jinja>> {
        let Some(whole) =
            self.unevaluated.as_ref().filter(|whole| !whole.evaluation.is_completed())
        else {
            return Ok(None);
        };
        let written = operators::item(&whole.written, key)?;
        let path = entry_path(&whole.path, key);
        let parent = Some((self.clone(), key.clone()));
        Ok(Some(match written {
            Value::Undefined(_) => to_jinja(written),
            _ if written.is_container() && written.may_have(Content::Template) => {
                wrap_unevaluated(&whole.scope, path, written, parent)
            }
            _ => wrap(whole.scope.entry(&path, &written), parent),
        }))
    }

    pub fn depth(&self) -> usize {
        self.parent.as_ref().map_or(0, |(parent, _)| parent.depth() + 1)
    }

    pub fn change<T>(&self, change: impl FnOnce(&mut Value) -> T) -> T {
        self.detach_from_parents();
        let result = change(&mut self.contents());
        self.attach_to_parents();
        result
    }

    /// Removes this value from its containers for the duration of a change. If a container still
    /// referred to it, each change would copy the whole value.
    fn detach_from_parents(&self) {
        if let Some((parent, key)) = &self.parent {
            parent.detach_from_parents();
            parent.replace_part(key, Value::Null);
        }
    }

    fn attach_to_parents(&self) {
        if let Some((parent, key)) = &self.parent {
            parent.replace_part(key, self.get());
            parent.attach_to_parents();
        }
    }

    fn replace_part(&self, key: &Value, part: Value) {
        let mut container = self.contents();
        let slot = match &mut *container {
            Value::Map(map) => Arc::make_mut(map).get_mut(key),
            Value::List(items) => operators::position(key, items.len())
                .and_then(|at| Arc::make_mut(items).get_mut(at)),
            _ => None,
        };
        if let Some(slot) = slot {
            *slot = part;
        }
    }

    /// Counts bytes that were added in place. The outermost container is checked against the size
    /// limit only now and then, because the check reads all of it.
    pub fn record_growth(&self, bytes: usize) -> Result<()> {
        const MEASURE_EVERY_BYTES: usize = 16 << 20;
        if let Some((parent, _)) = &self.parent {
            return parent.record_growth(bytes);
        }
        if self.growth.fetch_add(bytes, Relaxed) + bytes >= MEASURE_EVERY_BYTES {
            self.growth.store(0, Relaxed);
            self.get().measure()?;
        }
        Ok(())
    }

    /// Wraps `value`, which is this one's entry at `key`.
    pub fn part(self: &Arc<Self>, key: Value, value: Value) -> Jinja {
        let is_container = matches!(self.get(), Value::List(_) | Value::Map(_));
        wrap(value, is_container.then(|| (self.clone(), key)))
    }
}

impl Object for WrappedValue {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        match self.get() {
            Value::List(_) | Value::Tuple(_) => ObjectRepr::Seq,
            Value::Map(_) => ObjectRepr::Map,
            _ => ObjectRepr::Plain,
        }
    }

    fn get_value(self: &Arc<Self>, key: &Jinja) -> Option<Jinja> {
        let key = from_jinja(key).ok()?;
        let value = operators::item(&self.get(), &key).ok();
        let value = value.filter(|value| !matches!(value, Value::Undefined(_)));
        // A list may hold an undefined item, which is an error only once used.
        let value = value
            .or_else(|| self.get().as_list()?.get(usize::try_from(key.as_int()?).ok()?).cloned())?;
        Some(self.part(key, value))
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        match self.get() {
            Value::List(items) | Value::Tuple(items) => Enumerator::Seq(items.len()),
            Value::Map(map) => Enumerator::Values(map.keys().cloned().map(to_jinja).collect()),
            _ => Enumerator::NonEnumerable,
        }
    }

    fn is_true(self: &Arc<Self>) -> bool {
        self.get().is_true()
    }

    fn call(
        self: &Arc<Self>,
        _: &mut minijinja::State<'_, '_>,
        _: &[Jinja],
    ) -> Result<Jinja, JinjaError> {
        let error = match self.get() {
            Value::Undefined(missing) => {
                anyhow!("{missing}, or is a function that is not supported")
            }
            other => anyhow!("{} cannot be called", other.kind()),
        };
        Err(to_jinja_error(&error))
    }

    fn render(self: &Arc<Self>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.get())
    }
}

pub(crate) fn to_jinja(value: Value) -> Jinja {
    wrap(value, None)
}

fn wrap(value: Value, parent: Option<(Arc<WrappedValue>, Value)>) -> Jinja {
    match value {
        Value::Null => ().into(),
        Value::Bool(flag) => flag.into(),
        Value::Int(number) => number.into(),
        Value::Float(number) => number.into(),
        Value::Str(text) | Value::Unsafe(text) => text.into(),
        Value::Verbatim(text) => Jinja::from_safe_string(text.to_string()),
        other => Jinja::from_object(WrappedValue {
            value: Mutex::new(other),
            parent,
            growth: AtomicUsize::new(0),
            unevaluated: None,
        }),
    }
}

/// Wraps a list or dictionary as it is written, with its templates still to run.
pub(crate) fn wrap_unevaluated(
    scope: &Arc<dyn Scope>,
    path: String,
    written: Value,
    parent: Option<(Arc<WrappedValue>, Value)>,
) -> Jinja {
    let unevaluated = Unevaluated { scope: scope.clone(), path, written, evaluation: Once::new() };
    Jinja::from_object(WrappedValue {
        value: Mutex::new(Value::Null),
        parent,
        growth: AtomicUsize::new(0),
        unevaluated: Some(unevaluated),
    })
}

pub(crate) fn from_jinja(value: &Jinja) -> Result<Value> {
    if let Some(wrapped) = value.downcast_object_ref::<WrappedValue>() {
        return Ok(wrapped.get());
    }
    Ok(match (value.kind(), value.to_str()) {
        (ValueKind::Undefined, _) => {
            Value::undefined("a macro's argument or a loop's item is undefined")
        }
        (ValueKind::None, _) => Value::Null,
        (ValueKind::Bool, _) => value.is_true().into(),
        (ValueKind::Number, _) if value.is_integer() => match value.as_i64() {
            Some(number) => number.into(),
            None => Value::parse_integer(&value.to_string(), 10).ok_or_else(operators::overflow)?,
        },
        (ValueKind::Number, _) => Value::Float(f64::try_from(value.clone())?),
        (ValueKind::String, Some(text)) if value.is_safe() => Value::Verbatim(text),
        (ValueKind::String, Some(text)) => Value::Str(text),
        (ValueKind::Seq | ValueKind::Iterable, _) => {
            value.try_iter()?.map(|item| from_jinja(&item)).collect::<Result<_>>()?
        }
        _ => bail!("a macro, loop or namespace cannot be used as a value"),
    })
}

/// Converts the arguments of a call. minijinja passes all keyword arguments as one last value.
pub(crate) fn arguments(values: &[Jinja]) -> Result<Arguments> {
    let mut arguments = Arguments { positional: Vec::new(), named: Map::new() };
    for value in values {
        if value.is_kwargs() {
            let named = Kwargs::try_from(value.clone())?;
            for name in named.args() {
                arguments.named.insert(name.into(), from_jinja(&value.get_attr(name)?)?);
            }
        } else {
            arguments.positional.push(from_jinja(value)?);
        }
    }
    Ok(arguments)
}

pub(crate) fn jinja_arguments(positional: &[Value], named: &Map) -> Vec<Jinja> {
    let named = named.iter().map(|(name, value)| (name.to_string(), to_jinja(value.clone())));
    let named = (named.len() > 0).then(|| Kwargs::from_iter(named).into());
    positional.iter().cloned().map(to_jinja).chain(named).collect()
}

pub(crate) fn to_jinja_error(error: &anyhow::Error) -> JinjaError {
    let kind = if error.is::<Undefined>() {
        ErrorKind::UndefinedError
    } else {
        ErrorKind::InvalidOperation
    };
    JinjaError::new(kind, format!("{error:#}"))
}

pub(crate) fn from_jinja_error(error: JinjaError) -> anyhow::Error {
    // An include wraps the error of the template that it ran.
    let mut error = &error;
    while let Some(inner) = std::error::Error::source(error).and_then(|inner| inner.downcast_ref())
    {
        error = inner;
    }
    let reason = error.detail().map_or_else(|| error.kind().to_string(), str::to_owned);
    match error.kind() {
        ErrorKind::UndefinedError => Undefined::new(reason).into(),
        ErrorKind::OutOfFuel => {
            anyhow!(
                "the template takes more than the limit of {} million steps",
                TEMPLATE_STEPS / 1_000_000
            )
        }
        _ => anyhow!(reason),
    }
}
