//! Results of variables, kept across tasks and hosts for as long as all that they read stays the same.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use anyhow::Result;

use super::HostVars;
use crate::inventory::Inventory;
use crate::loader::lock;
use crate::template::{self, Scope};
use crate::value::{Map, Value};

/// For each name. Hosts that differ in what a variable reads need one each.
const RESULTS_KEPT: usize = 4;

#[derive(Default)]
pub(super) struct Memory(Mutex<HashMap<String, Vec<Arc<Kept>>>>);

struct Kept {
    written: Value,
    /// In the order in which they were made, since what one gives may decide whether the next is made at all.
    reads: Vec<Read>,
    result: Value,
}

enum Read {
    Variable(String, Option<Value>),
    IsText(String, bool),
}

impl Memory {
    /// `written` with its templates run.
    pub fn expand(&self, vars: &HostVars, name: &str, written: &Value) -> Result<Value> {
        let is_plain = match written {
            Value::Str(text) => !template::has_tags(text),
            other => !matches!(other, Value::List(_) | Value::Map(_)),
        };
        if is_plain {
            return vars.expand(written);
        }
        let earlier = lock(&self.0).get(name).cloned().unwrap_or_default();
        for kept in earlier.iter().rev().filter(|kept| is_identical(&kept.written, written)) {
            match kept.holds_for(vars) {
                Ok(true) => return Ok(kept.result.clone()),
                Ok(false) => {}
                // Or each variable that led here would meet the fault twice as often as the one before.
                Err(_) => {
                    lock(&self.0).remove(name);
                    break;
                }
            }
        }
        let witness = Arc::new(Witness { vars: vars.clone(), reads: Mutex::new(Some(Vec::new())) });
        let result = vars.expand_in(written, &(witness.clone() as Arc<dyn Scope>))?;
        if let Some(reads) = lock(&witness.reads).take() {
            let mut all = lock(&self.0);
            let own = all.entry(name.to_owned()).or_default();
            own.drain(..own.len().saturating_sub(RESULTS_KEPT - 1));
            own.push(Arc::new(Kept { written: written.clone(), reads, result: result.clone() }));
        }
        Ok(result)
    }
}

impl Kept {
    fn holds_for(&self, vars: &HostVars) -> Result<bool> {
        for read in &self.reads {
            let holds = match read {
                Read::IsText(name, then) => vars.is_written_as_text(name) == *then,
                Read::Variable(name, then) => match (vars.look_up(name)?, then) {
                    (Some(now), Some(then)) => is_identical(&now, then),
                    (now, then) => now.is_none() && then.is_none(),
                },
            };
            if !holds {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

/// A host's variables, noting what is read of them.
struct Witness {
    vars: HostVars,
    /// `None` once the result is known to depend on more than these.
    reads: Mutex<Option<Vec<Read>>>,
}

impl Witness {
    fn note(&self, read: Read) {
        if let Some(reads) = lock(&self.reads).as_mut() {
            reads.push(read);
        }
    }
}

impl Scope for Witness {
    fn variable(&self, name: &str) -> Result<Option<Value>> {
        let found = self.vars.variable(name);
        match &found {
            Ok(Some(Value::Lazy(_))) | Err(_) => self.note_varying(),
            Ok(value) => self.note(Read::Variable(name.into(), value.clone())),
        }
        found
    }

    fn is_written_as_text(&self, name: &str) -> bool {
        let is_text = self.vars.is_written_as_text(name);
        self.note(Read::IsText(name.into(), is_text));
        is_text
    }

    fn variable_names(&self) -> Vec<String> {
        self.note_varying();
        self.vars.variable_names()
    }

    fn with(&self, more: Map) -> Arc<dyn Scope> {
        self.note_varying();
        self.vars.with(more)
    }

    fn with_written(&self, more: Map) -> Arc<dyn Scope> {
        self.note_varying();
        self.vars.with_written(more)
    }

    fn inventory(&self) -> &Inventory {
        self.vars.inventory()
    }

    fn is_postponed(&self, text: &str) -> bool {
        self.vars.is_postponed(text)
    }

    fn note_varying(&self) {
        *lock(&self.reads) = None;
    }
}

/// Stricter than equality: types, the order of keys and the marks on text all count.
fn is_identical(one: &Value, other: &Value) -> bool {
    match (one, other) {
        (Value::List(one), Value::List(other)) | (Value::Tuple(one), Value::Tuple(other)) => {
            Arc::ptr_eq(one, other)
                || one.len() == other.len()
                    && one.iter().zip(&**other).all(|(one, other)| is_identical(one, other))
        }
        (Value::Map(one), Value::Map(other)) => {
            let is_same =
                |((key, one), (name, other))| is_identical(key, name) && is_identical(one, other);
            Arc::ptr_eq(one, other)
                || one.len() == other.len() && one.iter().zip(&**other).all(is_same)
        }
        (Value::Undefined(one), Value::Undefined(other)) => one == other,
        (Value::Float(one), Value::Float(other)) => one.to_bits() == other.to_bits(),
        (Value::Lazy(_), _) => false,
        _ => std::mem::discriminant(one) == std::mem::discriminant(other) && one == other,
    }
}
