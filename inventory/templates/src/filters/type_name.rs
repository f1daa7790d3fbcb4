//! The names that Python and Ansible have for the types of values.

use std::sync::Arc;

use anyhow::{Result, ensure};
use muster_values::Value;
use muster_values::yaml::is_from_file;

use crate::call::Call;
use crate::evaluate::is_tainted;

pub(crate) fn python_type(value: &Value) -> &'static str {
    match value {
        Value::Null => "NoneType",
        Value::Bool(_) => "bool",
        Value::Int(_) | Value::BigInt(_) => "int",
        Value::Float(_) => "float",
        Value::Str(_) | Value::Unsafe(_) | Value::Verbatim(_) | Value::Vault(_) => "str",
        Value::Timestamp(text) if text.contains(':') => "datetime",
        Value::Timestamp(_) => "date",
        Value::Duration(_) => "timedelta",
        Value::List(_) => "list",
        Value::Tuple(_) => "tuple",
        Value::Map(_) | Value::Lazy(_) => "dict",
        Value::Undefined(_) => "AnsibleUndefined",
    }
}

pub(super) fn type_debug(call: &Call<'_>) -> Result<Value> {
    if call.release().has_typed_templates() {
        return Ok(plain_type(call).into());
    }
    Ok(match &call.input {
        Value::Verbatim(_) => "NativeJinjaText",
        Value::Str(text) | Value::Unsafe(text) => text_type(call, text)?,
        other => python_type(other),
    }
    .into())
}

/// The name of the input's type in a release that has one class for each kind of value.
fn plain_type(call: &Call<'_>) -> &'static str {
    match &call.input {
        input if input.is_blank() => "Undefined",
        input if input.is_undefined() => "UndefinedMarker",
        input if input.is_marker() => "CapturedExceptionMarker",
        input if input.is_range() => "range",
        input if input == call.render.scope.omit() => "_OmitType",
        input => python_type(input),
    }
}

/// Names the class that Ansible would use for `text`, which depends on where the text came from.
/// Text is never copied on its way through a template, so its address identifies its source.
fn text_type(call: &Call<'_>, text: &Arc<str>) -> Result<&'static str> {
    if call.render.scope.controller().vault().is_decrypted_value(text) {
        return Ok("AnsibleVaultEncryptedUnicode");
    }
    let is_same_text = |leaf: &Value| match leaf {
        Value::Str(other) | Value::Unsafe(other) => Arc::ptr_eq(other, text),
        _ => false,
    };
    let inputs = call.render.inputs();
    let source = inputs.iter().find_map(|input| input.find_leaf(&is_same_text));
    if matches!(call.input, Value::Unsafe(_)) || source.is_some_and(Value::has_unsafe) {
        return Ok("AnsibleUnsafeText");
    }
    if is_from_file(text) {
        return Ok("AnsibleUnicode");
    }
    ensure!(
        source.is_some() || !is_tainted(),
        "text that is computed from a host's output or a lookup's result may be str or \
         AnsibleUnsafeText in Ansible; use `is string`"
    );
    Ok("str")
}
