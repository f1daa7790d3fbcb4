//! What a template has output so far, in a release whose templates keep their types.

use anyhow::{Error, Result};
use muster_values::Value;

/// The outputs of the template, and of each macro or block that is being captured inside it.
#[derive(Default)]
pub(crate) struct Outputs {
    /// The innermost capture, or else the template itself.
    current: Output,
    outer: Vec<Output>,
    /// The capture that has just ended.
    ended: Option<Output>,
}

#[derive(Default)]
pub(crate) enum Output {
    #[default]
    Nothing,
    /// One value, with the error from printing it. That error counts only if more output follows.
    One(Value, Option<Error>),
    Text,
}

impl Output {
    /// The typed result, or `None` if the result is the text that was printed.
    pub fn into_value(self) -> Option<Value> {
        match self {
            Self::Nothing => Some(Value::Null),
            Self::One(value, _) => Some(value),
            Self::Text => None,
        }
    }
}

impl Outputs {
    /// Records that `value` is output, and returns the text to print for it.
    pub fn add(&mut self, value: Value, text: Result<String>) -> Result<String> {
        match std::mem::replace(&mut self.current, Output::Text) {
            Output::Nothing => {
                let (text, error) = match text {
                    Ok(text) => (text, None),
                    Err(error) => (String::new(), Some(error)),
                };
                self.current = Output::One(value, error);
                Ok(text)
            }
            Output::One(_, Some(error)) => Err(error),
            Output::One(_, None) | Output::Text => text,
        }
    }

    pub fn begin_capture(&mut self) {
        self.outer.push(std::mem::take(&mut self.current));
    }

    pub fn end_capture(&mut self) {
        let outer = self.outer.pop().unwrap_or_default();
        self.ended = Some(std::mem::replace(&mut self.current, outer));
    }

    /// The output of the capture that has just ended, if one has.
    pub fn take_captured(&mut self) -> Option<Output> {
        self.ended.take()
    }

    /// The typed result of the whole template, if it has one.
    pub fn take_result(&mut self) -> Option<Value> {
        std::mem::take(&mut self.current).into_value()
    }
}
