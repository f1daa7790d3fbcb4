//! Conditions, such as `when`, `until` and the `that` of `assert`.

use anyhow::{Context, Result, bail, ensure};
use muster_values::Value;
use muster_values::text::has_tags;

use super::HostVars;

const BROKEN_CONDITIONALS: &str = "allow_broken_conditionals in ansible.cfg accepts it";

impl HostVars {
    /// Whether a condition is true.
    pub fn holds(&self, condition: &Value) -> Result<bool> {
        let value = match self.release().has_expression_conditions() {
            true => self.value_of_expression(condition)?,
            false => self.value_of_template(condition)?,
        };
        ensure!(
            matches!(value, Value::Bool(_)) || self.allows_broken_conditionals(),
            "Conditionals must have a boolean result, but this one gives {}; \
             compare it with something, or end it with `is truthy`. {BROKEN_CONDITIONALS}",
            value.kind()
        );
        Ok(value.is_true())
    }

    fn allows_broken_conditionals(&self) -> bool {
        self.inventory().loader().settings.allows_broken_conditionals
    }

    /// Evaluates a condition that is templated first, and gives an expression or a value.
    fn value_of_template(&self, condition: &Value) -> Result<Value> {
        let Some(text) = condition.as_str() else {
            return Ok((condition.is_null() || condition.is_true()).into());
        };
        let expression = match has_tags(text) {
            true => {
                self.warn_of_tags(text);
                self.render(condition)?
            }
            false if text.trim().is_empty() => return Ok(true.into()),
            false => condition.clone(),
        };
        let Some(text) = expression.as_str().filter(|text| !text.trim().is_empty()) else {
            return Ok(expression.is_true().into());
        };
        ensure_trusted(&expression)?;
        if !self.allows_broken_conditionals() {
            return self.expression(text);
        }
        let is_true = muster_templates::is_true(text, &self.scope());
        is_true.map(Value::from).map_err(|error| self.explain_error(&error))
    }

    /// Tools that check a run's warnings look for these words of Ansible's.
    fn warn_of_tags(&self, condition: &str) {
        let loader = self.inventory().loader();
        loader.warn(loader.mask(&format!(
            "conditional statements should not include jinja2 templating delimiters \
             such as {{{{ }}}} or {{% %}}. Found: {condition}"
        )));
    }

    /// Evaluates a condition that is an expression, or one whole template that names one.
    fn value_of_expression(&self, condition: &Value) -> Result<Value> {
        let is_template = |text: &str| {
            ["{{", "{%", "{#"].iter().any(|start| text.starts_with(start))
                && ["}}", "%}", "#}"].iter().any(|end| text.ends_with(end))
        };
        let expression = match condition.as_str().map(str::trim) {
            Some(text) if is_template(text) => {
                ensure_trusted(condition)?;
                let rendered = self.render(&text.into())?;
                ensure!(
                    rendered.as_str().is_none() || text.matches("{{").count() <= 1,
                    "a condition cannot be put together from templates; write it without {{{{ }}}}"
                );
                rendered
            }
            _ => condition.clone(),
        };
        let text = match expression.as_str().map(str::trim) {
            Some(text) if !text.is_empty() => text,
            None if !expression.is_null() => return Ok(expression),
            _ if self.allows_broken_conditionals() => return Ok(true.into()),
            _ => bail!("the condition is empty. {BROKEN_CONDITIONALS}"),
        };
        ensure_trusted(&expression)?;
        let value = self.finalized(muster_templates::condition(text, &self.scope()));
        let value = value.map_err(|error| self.explain_error(&error));
        if has_tags(text) {
            return value.context("a condition is an expression, and needs no {{ }}");
        }
        value
    }
}

fn ensure_trusted(expression: &Value) -> Result<()> {
    ensure!(
        !expression.has_unsafe(),
        "text from a host or a lookup cannot be run as a condition; \
         write the variable without {{{{ }}}}"
    );
    Ok(())
}
