//! Caches the results of variables across tasks and hosts. A result is reused for as long as
//! everything that it read stays the same.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use anyhow::Result;
use muster_templates::{Controller, Scope};
use muster_values::text::has_tags;
use muster_values::{Content, Map, Value, lock};

use super::HostVars;

/// How many results are cached for each variable name. Hosts that differ in what a variable reads
/// need one each.
const MAX_RESULTS_PER_NAME: usize = 4;

#[derive(Default)]
pub(super) struct ResultCache(Mutex<HashMap<String, Vec<Arc<CachedResult>>>>);

struct CachedResult {
    written: Value,
    /// The reads in the order in which they were made, because the result of one may decide whether
    /// the next is made at all.
    reads: Vec<Read>,
    result: Value,
}

enum Read {
    Variable(String, Option<Value>),
    IsText(String, bool),
    Unevaluated(String, Option<Value>),
    Entry { path: String, written: Value, value: Value },
}

impl ResultCache {
    /// Evaluates the templates in `written`, or returns a cached result that is still valid.
    pub fn expand(&self, vars: &HostVars, name: &str, written: &Value) -> Result<Value> {
        let is_plain = match written {
            Value::Str(text) => !has_tags(text),
            other => !matches!(other, Value::List(_) | Value::Map(_)),
        };
        if is_plain {
            return vars.expand_variable(name, written, &vars.scope());
        }
        let earlier = lock(&self.0).get(name).cloned().unwrap_or_default();
        for cached in earlier.iter().rev().filter(|cached| is_identical(&cached.written, written)) {
            match cached.is_valid_for(vars) {
                Ok(true) => return Ok(cached.result.clone()),
                Ok(false) => {}
                // Drop the cached results on an error. Otherwise each variable in the chain that
                // led here would hit the error twice as often as the one before it.
                Err(_) => {
                    lock(&self.0).remove(name);
                    break;
                }
            }
        }
        let recorder =
            Arc::new(ReadRecorder { vars: vars.clone(), reads: Mutex::new(Some(Vec::new())) });
        let result = vars.expand_variable(name, written, &(recorder.clone() as Arc<dyn Scope>))?;
        // A marker may stand for an error that does not recur, such as a cycle entered elsewhere.
        let reads = lock(&recorder.reads).take().filter(|_| !result.may_have(Content::Unresolved));
        if let Some(reads) = reads {
            let mut by_name = lock(&self.0);
            let results = by_name.entry(name.to_owned()).or_default();
            results.drain(..results.len().saturating_sub(MAX_RESULTS_PER_NAME - 1));
            results.push(Arc::new(CachedResult {
                written: written.clone(),
                reads,
                result: result.clone(),
            }));
        }
        Ok(result)
    }
}

impl CachedResult {
    fn is_valid_for(&self, vars: &HostVars) -> Result<bool> {
        for read in &self.reads {
            let is_unchanged = match read {
                Read::IsText(name, recorded) => vars.is_written_as_text(name) == *recorded,
                Read::Variable(name, recorded) => are_identical(&vars.look_up(name)?, recorded),
                Read::Unevaluated(name, recorded) => {
                    are_identical(&vars.unevaluated(name), recorded)
                }
                Read::Entry { path, written, value } => {
                    is_identical(&vars.entry(path, written), value)
                }
            };
            if !is_unchanged {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

/// Wraps a host's variables and records which of them a template reads.
struct ReadRecorder {
    vars: HostVars,
    /// The reads so far. It becomes `None` once the result is known to depend on more than these.
    reads: Mutex<Option<Vec<Read>>>,
}

impl ReadRecorder {
    fn record(&self, read: Read) {
        if let Some(reads) = lock(&self.reads).as_mut() {
            reads.push(read);
        }
    }
}

impl Scope for ReadRecorder {
    fn variable(&self, name: &str) -> Result<Option<Value>> {
        let found = self.vars.variable(name);
        match &found {
            Ok(Some(Value::Lazy(_))) | Err(_) => self.mark_volatile(),
            Ok(value) => self.record(Read::Variable(name.into(), value.clone())),
        }
        found
    }

    fn unevaluated(&self, name: &str) -> Option<Value> {
        let written = self.vars.unevaluated(name);
        self.record(Read::Unevaluated(name.into(), written.clone()));
        written
    }

    fn entry(&self, path: &str, written: &Value) -> Value {
        let value = self.vars.entry(path, written);
        self.record(Read::Entry {
            path: path.into(),
            written: written.clone(),
            value: value.clone(),
        });
        value
    }

    fn omit(&self) -> &Value {
        self.vars.omit()
    }

    fn is_written_as_text(&self, name: &str) -> bool {
        let is_text = self.vars.is_written_as_text(name);
        self.record(Read::IsText(name.into(), is_text));
        is_text
    }

    fn variable_names(&self) -> Vec<String> {
        self.mark_volatile();
        self.vars.variable_names()
    }

    fn evaluated_map(&self) -> Value {
        self.mark_volatile();
        self.vars.evaluated_map()
    }

    fn written_map(&self) -> Value {
        self.mark_volatile();
        self.vars.written_map()
    }

    fn with(&self, overrides: Map) -> Arc<dyn Scope> {
        self.mark_volatile();
        self.vars.with(overrides)
    }

    fn with_unevaluated(&self, overrides: Map) -> Arc<dyn Scope> {
        self.mark_volatile();
        self.vars.with_unevaluated(overrides)
    }

    fn controller(&self) -> &dyn Controller {
        self.vars.controller()
    }

    fn is_postponed(&self, text: &str) -> bool {
        self.vars.is_postponed(text)
    }

    fn mark_volatile(&self) {
        *lock(&self.reads) = None;
    }
}

fn are_identical(left: &Option<Value>, right: &Option<Value>) -> bool {
    match (left, right) {
        (Some(left), Some(right)) => is_identical(left, right),
        _ => left.is_none() && right.is_none(),
    }
}

/// Compares more strictly than `==`: types, the order of keys and the kind of text (such as unsafe)
/// must also match.
fn is_identical(left: &Value, right: &Value) -> bool {
    match (left, right) {
        (Value::List(left), Value::List(right)) | (Value::Tuple(left), Value::Tuple(right)) => {
            Arc::ptr_eq(left, right)
                || left.len() == right.len()
                    && left.iter().zip(&**right).all(|(left, right)| is_identical(left, right))
        }
        (Value::Map(left), Value::Map(right)) => {
            let is_same = |((left_key, left), (right_key, right))| {
                is_identical(left_key, right_key) && is_identical(left, right)
            };
            Arc::ptr_eq(left, right)
                || left.len() == right.len() && left.iter().zip(&**right).all(is_same)
        }
        (Value::Undefined(left), Value::Undefined(right)) => left == right,
        (Value::Float(left), Value::Float(right)) => left.to_bits() == right.to_bits(),
        (Value::Lazy(_), _) => false,
        _ => std::mem::discriminant(left) == std::mem::discriminant(right) && left == right,
    }
}
