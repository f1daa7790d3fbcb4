//! What a task's own conditions and `register` see of its result.

use muster_inventory::{HostVars, Layer};
use muster_values::{Map, Value, map};

use super::attempt::Attempt;
use super::looping::loop_summary;
use super::outcome::Outcome;

impl Attempt<'_> {
    /// The variables for `changed_when` and the like, once an attempt has given `outcome`.
    pub fn vars_with_outcome(&self, outcome: &Outcome, vars: &HostVars) -> HostVars {
        let vars = vars.with_updates(outcome.variable_updates(self.task.registered_name()));
        if !self.release().has_unified_results() {
            return vars;
        }
        let latest = Value::from(outcome.values.clone());
        let loop_result = self.loop_result(Some(&latest));
        self.with_task_object(&vars, &latest, loop_result, &latest)
    }

    /// The variables for a loop's next item, which see the result of the item before it.
    pub fn vars_after_last_item(&self, vars: HostVars) -> HostVars {
        if !self.release().has_unified_results() {
            return vars;
        }
        match self.item_results.borrow().last() {
            Some(latest) => self.with_task_object(&vars, latest, self.loop_result(None), latest),
            None => {
                let so_far = self.loop_result(None).map(|result| ("loop_result".into(), result));
                vars.with_layer(Layer::evaluated(map! { "_task" => Map::from_iter(so_far) }))
            }
        }
    }

    /// Evaluates the expressions of a dictionary in `register`. One that fails leaves its variable
    /// undefined, and fails the task.
    pub fn register_expressions(&self, mut outcome: Outcome, vars: &HostVars) -> Outcome {
        let Some(expressions) = self.register_map() else { return outcome };
        let whole = Value::from(outcome.values.clone());
        let loop_result = self.task.task_loop.as_ref().map(|_| whole.clone());
        let last_item = loop_result.as_ref().and_then(|all| all.get("results")?.as_list()?.last());
        let mut vars = vars.with_updates(outcome.variable_updates(None));
        if let Some(result) = last_item {
            vars = vars.with_layer(Layer::evaluated(loop_vars_of(result)));
        }
        let vars =
            self.with_task_object(&vars, last_item.unwrap_or(&whole), loop_result.clone(), &whole);
        let mut errors = Vec::new();
        for name in expressions.keys() {
            let value = vars.expression(&name.to_string()).unwrap_or_else(|error| {
                errors.push(format!("{error:#}"));
                Value::undefined(format!("the expression that registers {name} failed: {error:#}"))
            });
            outcome.registered.insert(name.clone(), value);
        }
        if errors.is_empty() {
            return outcome;
        }
        let message = Value::from(format!("register: {}", errors.join("; ")));
        outcome.values.extend(map! { "failed" => true, "msg" => message.into_unsafe() });
        outcome.is_failure_overridden = false;
        outcome.looped = false;
        self.complete(outcome, &vars)
    }

    fn register_map(&self) -> Option<&Map> {
        self.task.scope.written("register")?.as_map()
    }

    /// The loop's result so far, with `latest` as a further item, if the task reads it.
    fn loop_result(&self, latest: Option<&Value>) -> Option<Value> {
        self.task.reads_loop_result.then(|| {
            let results = self.item_results.borrow().iter().chain(latest).cloned().collect();
            loop_summary(results, self.release()).into()
        })
    }

    /// Adds `_task`, and the expressions of `register` as variables that may read one another.
    fn with_task_object(
        &self,
        vars: &HostVars,
        result: &Value,
        loop_result: Option<Value>,
        polymorphic_result: &Value,
    ) -> HostVars {
        let mut task = map! { "result" => result, "polymorphic_result" => polymorphic_result };
        task.extend(loop_result.map(|result| ("loop_result".into(), result)));
        let vars = vars.with_layer(Layer::evaluated(map! { "_task" => task }));
        let Some(expressions) = self.register_map() else { return vars };
        let as_template = |(name, expression): (&Value, &Value)| {
            (name.clone(), format!("{{% set value = {expression} %}}{{{{ value }}}}").into())
        };
        vars.with_overrides(expressions.iter().map(as_template).collect())
    }
}

/// The loop's variables, as an item's result holds them.
fn loop_vars_of(result: &Value) -> Map {
    let names = ["ansible_loop_var", "ansible_index_var"].map(|key| result.get(key));
    let entry = |name: &Value| Some((name.clone(), result.as_map()?.get(name)?.clone()));
    names.into_iter().flatten().filter_map(entry).collect()
}
