//! Macros that read `varargs` or `kwargs`, which Jinja has and minijinja lacks.
//!
//! Such a macro is rewritten with those two as its last parameters, and is called through a
//! [`Variadic`], which gathers the arguments that it does not declare.

use std::sync::Arc;

use anyhow::Result;
use minijinja::value::{Kwargs, Object};
use minijinja::{Error, State, Value as Jinja};
use muster_values::{Map, Value};

use crate::bridge::{from_jinja, to_jinja, to_jinja_error};

pub(crate) const POSITIONAL: &str = "varargs";
pub(crate) const NAMED: &str = "kwargs";

#[derive(Debug)]
pub(crate) struct Variadic {
    inner: Jinja,
    declared: Vec<String>,
}

impl Variadic {
    pub fn wrap(inner: &Jinja, declared: &[Jinja]) -> Jinja {
        let declared = declared.iter().map(ToString::to_string).collect();
        Jinja::from_object(Self { inner: inner.clone(), declared })
    }

    fn gather(&self, given: &[Jinja]) -> Result<Vec<Jinja>> {
        let (keywords, mut positional): (Vec<_>, Vec<_>) =
            given.iter().cloned().partition(Jinja::is_kwargs);
        let further = positional.split_off(positional.len().min(self.declared.len()));
        let further: Vec<_> = further.iter().map(from_jinja).collect::<Result<_>>()?;
        let mut passed = vec![(POSITIONAL.to_owned(), to_jinja(Value::tuple(further)))];
        let mut others = Map::new();
        for keywords in keywords {
            for name in Kwargs::try_from(keywords.clone())?.args() {
                let value = keywords.get_attr(name)?;
                if name == "caller" || self.declared.iter().any(|declared| declared == name) {
                    passed.push((name.into(), value));
                } else {
                    others.insert(name.into(), from_jinja(&value)?);
                }
            }
        }
        passed.push((NAMED.into(), to_jinja(others.into())));
        positional.push(Kwargs::from_iter(passed).into());
        Ok(positional)
    }
}

impl Object for Variadic {
    fn call(self: &Arc<Self>, state: &mut State<'_, '_>, given: &[Jinja]) -> Result<Jinja, Error> {
        self.inner.call(state, &self.gather(given).map_err(|error| to_jinja_error(&error))?)
    }
}
