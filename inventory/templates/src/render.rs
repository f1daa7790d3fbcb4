//! Running one rewritten template: its variables, its budget and the helpers that it calls.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, LazyLock, Mutex};

use anyhow::{Context, Result, ensure};
use minijinja::value::{Object, Rest, ValueOrKwargs};
use minijinja::{
    AutoEscape, Environment, Error as JinjaError, Output, State, UndefinedBehavior, Value as Jinja,
};
use muster_values::{Map, Release, Value, lock};

use crate::bridge::{self, WrappedValue, from_jinja, from_jinja_error, to_jinja, to_jinja_error};
use crate::budget::Budget;
use crate::evaluate::{data_in_text, evaluate, propagate_taint, resolve};
use crate::finalize::text_within_output;
use crate::limits::{TEMPLATE_DEPTH, TEMPLATE_STEPS};
use crate::outputs::Outputs;
use crate::variadic::Variadic;
use crate::{
    FileSyntax, Scope, files, filters, functions, methods, operators, predicates, rewrite,
};

/// The variable under which helpers find the current `Render`. No template can spell this name.
const SELF_NAME: &str = "\0render";
const COMPILED_NAME: &str = "<string>";

type Helper = fn(&Render, &mut State<'_, '_>, &Jinja, &[Jinja]) -> Result<Jinja>;

/// The helper filters that `rewrite` emits calls to. Each gets the value before the `|` and its
/// arguments.
const HELPERS: &[(&str, Helper)] = &[
    ("_get", get),
    ("_at", |render, state, line, _| {
        *lock(&render.location) = (state.name().to_owned(), line.as_usize().unwrap_or(1));
        Ok(false.into())
    }),
    ("_plain", |_, _, value, _| {
        let names = resolve(&from_jinja(value)?)?;
        Ok(names.one_or_many().iter().map(ToString::to_string).collect())
    }),
    ("_method", method),
    ("_defined", |_, _, value, _| {
        if !is_minijinja_object(value) {
            from_jinja(value)?.truth()?;
        }
        Ok(value.clone())
    }),
    ("_begin_capture", |render, _, _, _| {
        lock(&render.outputs).begin_capture();
        Ok(false.into())
    }),
    ("_end_capture", |render, _, _, _| {
        lock(&render.outputs).end_capture();
        Ok(false.into())
    }),
    ("_captured", |render, _, text, _| {
        Ok(render.captured_value(text).map_or_else(|| text.clone(), to_jinja))
    }),
    ("_term", |render, _, text, _| render.embedded_template(text)),
    ("_embedded", |render, _, text, _| match render.purpose {
        Purpose::Condition => render.embedded_template(text),
        Purpose::Value | Purpose::File => Ok(text.clone()),
    }),
    ("_result", |render, _, value, _| match from_jinja(value)? {
        typed if render.release.has_typed_templates() => {
            *lock(&render.result) = Some(typed);
            Ok(().into())
        }
        data @ (Value::List(_) | Value::Map(_) | Value::Lazy(_)) => {
            *lock(&render.result) = Some(resolve(&data)?);
            Ok("".into())
        }
        _ => Ok(value.clone()),
    }),
    ("_items", |render, _, value, _| match from_jinja(value)? {
        Value::List(_) => Ok(value.clone()),
        other => render.charge_and_wrap(Value::List(operators::items(&other)?)),
    }),
    ("_data", |render, _, value, _| render.charge_and_wrap(from_jinja(value)?)),
    ("_tuple", |render, _, value, _| {
        render.charge_and_wrap(Value::Tuple(operators::items(&from_jinja(value)?)?))
    }),
    ("_map", |render, _, value, _| {
        let parts = operators::items(&from_jinja(value)?)?;
        let entries = parts
            .as_chunks()
            .0
            .iter()
            .map(|[key, value]| Ok((key.defined()?.clone(), value.clone())));
        render.charge_and_wrap(entries.collect::<Result<Map>>()?.into())
    }),
    ("_variadic", |_, _, inner, declared| Ok(Variadic::wrap(inner, declared))),
    ("_no_else", |_, _, _, _| Ok(to_jinja(Value::blank()))),
    ("_negate", |_, _, value, _| Ok(to_jinja(operators::negate(&from_jinja(value)?)?))),
    ("_slice", |render, _, value, bounds| {
        let value = from_jinja(value)?;
        let bounds = bridge::arguments(bounds)?.positional;
        render.charge_and_wrap(operators::slice(&value, &bounds)?)
    }),
    ("_operate", |render, _, left, rest| {
        let (symbol, right) = split_name(rest)?;
        let right = from_jinja(right.first().context("an operand is missing")?)?;
        render.charge_and_wrap(operators::apply(&from_jinja(left)?, symbol, &right)?)
    }),
    ("_filter", |render, _, input, rest| {
        let (name, rest) = split_name(rest)?;
        Ok(to_jinja(filters::apply(render, name, from_jinja(input)?, bridge::arguments(rest)?)?))
    }),
    ("_test", |render, _, input, rest| {
        let (name, rest) = split_name(rest)?;
        if is_minijinja_object(input) && ["defined", "undefined", "none"].contains(&name) {
            return Ok((name == "defined").into());
        }
        Ok(to_jinja(predicates::check(render, name, from_jinja(input)?, bridge::arguments(rest)?)?))
    }),
];

static ENVIRONMENT: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut environment = Environment::empty();
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.set_auto_escape_callback(|_| AutoEscape::None);
    environment.set_debug(false);
    environment.set_fuel(Some(TEMPLATE_STEPS));
    environment.set_recursion_limit(TEMPLATE_DEPTH);
    environment.set_formatter(|out, state, value| {
        with_render(state, |render, _| render.print(out, value))
    });
    for &(name, helper) in HELPERS {
        environment.add_filter(
            name,
            move |state: &mut State<'_, '_>, input: &Jinja, rest: Rest<ValueOrKwargs>| {
                with_render(state, |render, state| {
                    helper(render, state, input, &rest.into_values())
                })
            },
        );
    }
    for function in functions::FUNCTIONS {
        environment.add_function(
            function.name,
            move |state: &mut State<'_, '_>, rest: Rest<ValueOrKwargs>| {
                with_render(state, |render, _| {
                    function
                        .apply(render, Value::Null, bridge::arguments(&rest.into_values())?)
                        .map(to_jinja)
                })
            },
        );
    }
    environment.add_function(
        "namespace",
        |state: &mut State<'_, '_>, rest: Rest<ValueOrKwargs>| {
            let data = with_render(state, |_, _| bridge::arguments(&rest.into_values()))?;
            let mut initial =
                data.positional.first().and_then(Value::as_map).cloned().unwrap_or_default();
            initial.extend(data.named);
            Jinja::from_function(minijinja::functions::namespace)
                .call(state, &bridge::jinja_arguments(&[], &initial))
        },
    );
    environment.add_function("joiner", minijinja_contrib::globals::joiner);
    environment.add_function("cycler", |items: Rest<Jinja>| functions::Cycler::of(items.0));
    environment
});

/// Returns an environment with `source` compiled in it. It is cached, because most templates are
/// run again for each host, task and item.
fn compiled(source: &str) -> Result<Arc<Environment<'static>>> {
    const MAX_CACHED_TEMPLATES: usize = 8192;
    const MAX_CACHED_SOURCE_BYTES: usize = 8 << 10;
    static CACHE: LazyLock<Mutex<HashMap<String, Arc<Environment<'static>>>>> =
        LazyLock::new(Mutex::default);
    if let Some(cached) = lock(&CACHE).get(source) {
        return Ok(cached.clone());
    }
    let mut environment = ENVIRONMENT.clone();
    environment
        .add_template_owned(COMPILED_NAME, rewrite::rewrite(source)?)
        .map_err(from_jinja_error)?;
    let environment = Arc::new(environment);
    let mut cache = lock(&CACHE);
    if cache.len() >= MAX_CACHED_TEMPLATES {
        cache.clear();
    }
    cache.extend(
        (source.len() <= MAX_CACHED_SOURCE_BYTES).then(|| (source.to_owned(), environment.clone())),
    );
    Ok(environment)
}

#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    Value,
    File,
    /// An expression whose strings may themselves be templates.
    Condition,
}

pub(crate) struct Render {
    pub scope: Arc<dyn Scope>,
    pub release: Release,
    purpose: Purpose,
    /// Variables already read, so that a change to one lasts to the end of the template.
    variables_read: Mutex<HashMap<String, Jinja>>,
    /// The result of the last lookup.
    last_lookup: Mutex<Option<Value>>,
    budget: Mutex<Budget>,
    /// The value that is the template's whole output. It is not printed.
    result: Mutex<Option<Value>>,
    last_printed: Mutex<Option<(Value, usize)>>,
    outputs: Mutex<Outputs>,
    /// The template file and line being run.
    location: Mutex<(String, usize)>,
}

impl Render {
    pub fn new(scope: &Arc<dyn Scope>, purpose: Purpose) -> Arc<Self> {
        Arc::new(Self {
            scope: scope.clone(),
            release: scope.controller().settings().release(),
            purpose,
            outputs: Mutex::default(),
            variables_read: Mutex::default(),
            last_lookup: Mutex::default(),
            budget: Mutex::default(),
            result: Mutex::default(),
            last_printed: Mutex::default(),
            location: Mutex::default(),
        })
    }

    /// Renders a template file, which may include others. An error names the file and line. Returns
    /// the same as [`Self::run`], but a single value only if the release keeps its type.
    pub fn run_file(
        name: &str,
        source: &str,
        syntax: &FileSyntax,
        scope: &Arc<dyn Scope>,
    ) -> Result<(String, Option<Value>)> {
        let render = Self::new(scope, Purpose::File);
        let environment = files::with_includes(ENVIRONMENT.clone(), name, syntax, scope);
        let source = rewrite::rewrite_file(name, source, syntax)?;
        let context = Jinja::from_dyn_object(render.clone());
        let run = || {
            let text =
                environment.render_named_str(name, &source, context).map_err(from_jinja_error)?;
            anyhow::Ok((text, render.typed_result()?))
        };
        run().map_err(|error| {
            let (file, line) = lock(&render.location).clone();
            error.context(if line == 0 { format!("{name}:1") } else { format!("{file}:{line}") })
        })
    }

    /// The template's result if the release keeps its type, and it is not the text that was printed.
    fn typed_result(&self) -> Result<Option<Value>> {
        if !self.release.has_typed_templates() {
            return Ok(None);
        }
        let result = lock(&self.result).take().or_else(|| lock(&self.outputs).take_result());
        result
            .iter()
            .filter(|value| value.is_marker())
            .try_for_each(|marker| marker.defined().map(drop))?;
        Ok(result)
    }

    /// Renders a template that is written as a string. Returns the output and, if the output
    /// consists of a single value, that value. For a list or dictionary the output text may be
    /// empty.
    pub fn run(
        source: &str,
        scope: &Arc<dyn Scope>,
        purpose: Purpose,
    ) -> Result<(String, Option<Value>)> {
        let render = Self::new(scope, purpose);
        let context = Jinja::from_dyn_object(render.clone());
        let text = if source.contains("include") || source.contains("import") {
            let environment =
                files::with_includes(ENVIRONMENT.clone(), "", &FileSyntax::default(), scope);
            environment.render_str(&rewrite::rewrite(source)?, context)
        } else {
            compiled(source)?
                .get_template(COMPILED_NAME)
                .and_then(|template| template.render(context))
        };
        let text = text.map_err(from_jinja_error)?;
        if render.release.has_typed_templates() {
            return Ok((text, render.typed_result()?));
        }
        if let Some(result) = lock(&render.result).take() {
            return Ok((text, Some(result)));
        }
        let last = lock(&render.last_printed).take();
        let sole = last.filter(|(value, length)| {
            *length == text.len() && (value.is_null() || value.to_string() == text)
        });
        Ok((text, sole.map(|(value, _)| value)))
    }

    /// The value of the macro or block that has just output `text`, if it is more than that text.
    fn captured_value(&self, text: &Jinja) -> Option<Value> {
        let captured = lock(&self.outputs).take_captured()?;
        if self.release.has_typed_templates() {
            return captured.into_value();
        }
        let text = text.as_str().filter(|_| !matches!(self.purpose, Purpose::File))?;
        match &*lock(&self.last_printed) {
            Some((value @ Value::Verbatim(printed), _)) if **printed == *text => {
                Some(value.clone())
            }
            _ => data_in_text(text),
        }
    }

    /// Counts a new value against the limits.
    pub fn charge(&self, value: &Value) -> Result<()> {
        lock(&self.budget).compute(value)
    }

    pub fn record_lookup(&self, result: &Value) {
        *lock(&self.last_lookup) = Some(result.clone());
    }

    /// The variables read so far, and what the last lookup gave.
    pub fn inputs(&self) -> Vec<Value> {
        let names = Vec::from_iter(lock(&self.variables_read).keys().cloned());
        let variables = names.iter().filter_map(|name| self.scope.variable(name).ok()?);
        variables.chain(lock(&self.last_lookup).clone().map(Value::into_unsafe)).collect()
    }

    fn charge_and_wrap(&self, value: Value) -> Result<Jinja> {
        self.charge(&value)?;
        Ok(to_jinja(value))
    }

    fn print(&self, out: &mut Output<'_>, value: &Jinja) -> Result<()> {
        let value = from_jinja(value)?;
        if self.release.has_typed_templates() {
            return self.print_typed(out, value);
        }
        let value = if value.is_blank() { "".into() } else { resolve(&value)? };
        let text = if value.is_null() { String::new() } else { value.to_text()? };
        lock(&self.budget).print(text.len())?;
        *lock(&self.last_printed) = Some((value, text.len()));
        Ok(out.write_str(&text)?)
    }

    fn print_typed(&self, out: &mut Output<'_>, value: Value) -> Result<()> {
        if value.is_null() {
            return Ok(());
        }
        let text = text_within_output(&value, self.scope.omit());
        let text = lock(&self.outputs).add(value, text)?;
        lock(&self.budget).print(text.len())?;
        Ok(out.write_str(&text)?)
    }

    /// Evaluates a string that is written inside this template and has tags of its own.
    fn embedded_template(&self, text: &Jinja) -> Result<Jinja> {
        if !self.scope.controller().settings().allows_embedded_templates() {
            return Ok(text.clone());
        }
        let value = evaluate(text.as_str().unwrap_or_default(), &self.scope)?;
        propagate_taint(&value);
        self.charge_and_wrap(value)
    }

    /// Reads a variable. Returns `None` if the name is left to one of Jinja's functions.
    fn read_variable(&self, name: &str) -> Option<Jinja> {
        if self.release.evaluates_lazily()
            && let Some(written) = self.scope.unevaluated(name)
        {
            return Some(bridge::wrap_unevaluated(&self.scope, name.into(), written, None));
        }
        Some(match self.scope.variable(name) {
            Ok(Some(value)) => to_jinja(value),
            Ok(None) if ENVIRONMENT.globals().any(|(global, _)| global == name) => return None,
            Ok(None) => to_jinja(Value::undefined_name(name, format!("'{name}' is undefined"))),
            Err(error) => to_jinja_error(&error).into(),
        })
    }
}

impl Object for Render {
    fn get_value(self: &Arc<Self>, key: &Jinja) -> Option<Jinja> {
        let name = key.as_str()?;
        if name == SELF_NAME {
            return Some(Jinja::from_dyn_object(self.clone()));
        }
        if let Some(cached) = lock(&self.variables_read).get(name) {
            return Some(cached.clone());
        }
        let value = self.read_variable(name)?;
        lock(&self.variables_read).insert(name.to_owned(), value.clone());
        Some(value)
    }
}

impl fmt::Debug for Render {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Render").finish_non_exhaustive()
    }
}

fn with_render<T>(
    state: &mut State<'_, '_>,
    run: impl FnOnce(&Render, &mut State<'_, '_>) -> Result<T>,
) -> Result<T, JinjaError> {
    let render = state.lookup(SELF_NAME).and_then(|value| value.downcast_object::<Render>());
    render
        .context("the template has no variables")
        .and_then(|render| run(&render, state))
        .map_err(|error| to_jinja_error(&error))
}

fn split_name(arguments: &[Jinja]) -> Result<(&str, &[Jinja])> {
    arguments
        .split_first()
        .and_then(|(name, rest)| Some((name.as_str()?, rest)))
        .context("a name is missing")
}

/// Whether `value` is one of minijinja's own objects: a loop, a macro or a namespace.
fn is_minijinja_object(value: &Jinja) -> bool {
    value.as_object().is_some() && value.downcast_object_ref::<WrappedValue>().is_none()
}

fn get(_: &Render, _: &mut State<'_, '_>, container: &Jinja, rest: &[Jinja]) -> Result<Jinja> {
    let key = rest.first().context("a key is missing")?;
    let wrapped = container.downcast_object::<WrappedValue>();
    if wrapped.is_none() && container.as_object().is_some() {
        return container.get_item(key).map_err(from_jinja_error);
    }
    let key = from_jinja(key)?;
    if let Some(wrapped) = &wrapped
        && let Some(part) = wrapped.unevaluated_part(&key)?
    {
        return Ok(part);
    }
    let value = operators::item(&from_jinja(container)?, &key)?;
    Ok(match wrapped {
        Some(wrapped) => wrapped.part(key, value),
        None => to_jinja(value),
    })
}

fn method(
    render: &Render,
    state: &mut State<'_, '_>,
    receiver: &Jinja,
    rest: &[Jinja],
) -> Result<Jinja> {
    let (name, rest) = split_name(rest)?;
    if is_minijinja_object(receiver) {
        return receiver.call_method(state, name, rest).map_err(from_jinja_error);
    }
    if render.release.evaluates_lazily() {
        if from_jinja(receiver)?.is_marker() {
            return Ok(receiver.clone());
        }
        ensure!(!name.starts_with('_'), "the method {name} is not allowed in a template");
    }
    from_jinja(receiver)?.defined()?;
    let arguments = bridge::arguments(rest)?;
    let Some(wrapped) =
        receiver.downcast_object::<WrappedValue>().filter(|_| methods::changes_receiver(name))
    else {
        let result = methods::call(render, state, name, from_jinja(receiver)?, arguments)?;
        return render.charge_and_wrap(result);
    };
    // Measure the arguments at the depth where they will be stored, so that in-place changes cannot
    // build a value that the limits would refuse as a literal.
    let added = Value::from_iter(
        arguments.positional.iter().cloned().chain([arguments.named.clone().into()]),
    );
    let added_bytes = (0..wrapped.depth()).fold(added, |inner, _| vec![inner].into()).measure()?;
    let key = arguments.positional.first().cloned().filter(|_| name == "setdefault");
    let result = wrapped.change(|value| methods::change(value, name, arguments))?;
    wrapped.record_growth(added_bytes)?;
    Ok(match key {
        Some(key) => wrapped.part(key, result),
        None => to_jinja(result),
    })
}
