//! The questions that a job asks of a launch, and the checks of their answers. No message here
//! quotes an answer, which may be a password.

use serde::{Deserialize, Serialize};
use serde_json::{Number, Value};

/// The longest text that a question without `max` takes, in characters.
const DEFAULT_MAX_LENGTH: u32 = 1024;

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    #[default]
    Text,
    /// Text that may have several lines.
    Textarea,
    Password,
    Integer,
    #[serde(alias = "float")]
    Number,
    #[serde(alias = "multiplechoice")]
    Choice,
    Multiselect,
}

impl Kind {
    pub fn awx_name(self) -> &'static str {
        match self {
            Self::Text => "text",
            Self::Textarea => "textarea",
            Self::Password => "password",
            Self::Integer => "integer",
            Self::Number => "float",
            Self::Choice => "multiplechoice",
            Self::Multiselect => "multiselect",
        }
    }

    pub fn has_choices(self) -> bool {
        matches!(self, Self::Choice | Self::Multiselect)
    }
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields, expecting = "a map with variable and type")]
pub struct Question {
    pub variable: String,
    #[serde(default, rename = "type")]
    pub kind: Kind,
    #[serde(skip_serializing)]
    pub question: Option<String>,
    #[serde(default, skip_serializing)]
    pub help: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    required: Option<bool>,
    /// The bounds of a number, of a text's length, or of how many choices are picked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min: Option<Number>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max: Option<Number>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub choices: Vec<String>,
}

impl Question {
    pub fn is_required(&self) -> bool {
        self.required != Some(false)
    }

    /// Whether a launch that gives no answer is refused.
    pub fn needs_answer(&self) -> bool {
        self.is_required() && self.default.is_none()
    }

    /// The variable's value, if it gets one, or else what is wrong with the answer.
    pub fn accept(&self, answer: Option<&Value>) -> Result<Option<Value>, String> {
        let is_blank = |value: &Value| value == "" || value.as_array().is_some_and(Vec::is_empty);
        let answer = answer.filter(|value| !value.is_null()).or(self.default.as_ref());
        match answer {
            Some(value) if !is_blank(value) => self.convert(value).map(Some),
            _ if self.is_required() => Err("It needs an answer.".into()),
            Some(_) if self.kind == Kind::Multiselect => Ok(Some(Value::Array(Vec::new()))),
            Some(_) if matches!(self.kind, Kind::Text | Kind::Textarea) => Ok(Some("".into())),
            _ => Ok(None),
        }
    }

    fn convert(&self, answer: &Value) -> Result<Value, String> {
        match self.kind {
            Kind::Text | Kind::Textarea | Kind::Password => self.text(answer),
            Kind::Integer | Kind::Number => self.number(answer),
            Kind::Choice => self.choice(answer),
            Kind::Multiselect => {
                let given = answer.as_array().map_or(std::slice::from_ref(answer), Vec::as_slice);
                let picked: Vec<_> =
                    given.iter().map(|one| self.choice(one)).collect::<Result<_, _>>()?;
                let choices = self.choices.iter().map(|choice| Value::from(choice.as_str()));
                let picked: Vec<_> = choices.filter(|choice| picked.contains(choice)).collect();
                let bound = self.broken_bound(picked.len() as f64, self.max.clone());
                bound.map_or(Ok(picked.into()), |bound| Err(format!("Pick {bound}.")))
            }
        }
    }

    fn text(&self, answer: &Value) -> Result<Value, String> {
        let text = answer.as_str().ok_or("It must be text; in YAML or JSON, put it in quotes.")?;
        let is_allowed =
            |c: char| !c.is_control() || self.kind == Kind::Textarea && c.is_whitespace();
        if !text.chars().all(is_allowed) {
            return Err("It must be one line of text.".into());
        }
        let max = self.max.clone().or(Some(DEFAULT_MAX_LENGTH.into()));
        let bound = self.broken_bound(text.chars().count() as f64, max);
        bound.map_or(Ok(text.into()), |bound| Err(format!("It must have {bound} characters.")))
    }

    /// A form gives a number as text.
    fn number(&self, answer: &Value) -> Result<Value, String> {
        let text = answer.as_str().map_or_else(|| answer.to_string(), |text| text.trim().into());
        let whole = text.parse::<i64>().ok().map(Number::from);
        let number = match self.kind {
            Kind::Integer => whole.ok_or("It must be a whole number.")?,
            _ => whole
                .or_else(|| Number::from_f64(text.parse().ok()?))
                .ok_or("It must be a number.")?,
        };
        let bound = self.broken_bound(number.as_f64().unwrap_or_default(), self.max.clone());
        bound.map_or(Ok(number.into()), |bound| Err(format!("It must be {bound}.")))
    }

    fn choice(&self, answer: &Value) -> Result<Value, String> {
        let text = answer.as_str().map_or_else(|| answer.to_string(), String::from);
        // YAML has read an unquoted 1.10 as the number 1.1.
        let is_same_number =
            |choice: &&String| answer.is_f64() && choice.parse().ok() == answer.as_f64();
        let choices = || self.choices.iter();
        match choices().find(|choice| **choice == text).or_else(|| choices().find(is_same_number)) {
            Some(choice) => Ok(choice.as_str().into()),
            None => Err(format!("It must be among {}.", self.choices.join(", "))),
        }
    }

    /// Words such as `at least 3`, if `size` is out of bounds.
    fn broken_bound(&self, size: f64, max: Option<Number>) -> Option<String> {
        let is_below = |min: &&Number| min.as_f64().is_some_and(|min| size < min);
        let below = self.min.as_ref().filter(is_below).map(|min| format!("at least {min}"));
        let above = max.filter(|max| max.as_f64().is_some_and(|max| size > max));
        below.or(above.map(|max| format!("at most {max}")))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_answer_gets_its_type_or_a_reason() {
        let wrong = |reason: &str| Err(reason.to_owned());
        for (declared, answer, expected) in [
            ("type: text", json!(null), wrong("It needs an answer.")),
            ("default: a", json!(null), Ok(Some(json!("a")))),
            ("default: a", json!(""), wrong("It needs an answer.")),
            ("default: a, required: false", json!(""), Ok(Some(json!("")))),
            ("type: number, required: false", json!(""), Ok(None)),
            ("max: 2", json!("ééé"), wrong("It must have at most 2 characters.")),
            ("type: password", json!("a\nb"), wrong("It must be one line of text.")),
            ("type: textarea", json!("a\nb"), Ok(Some(json!("a\nb")))),
            ("type: integer, min: 1", json!(" 3"), Ok(Some(json!(3)))),
            ("type: integer, min: 1", json!(0), wrong("It must be at least 1.")),
            ("type: integer", json!(1.5), wrong("It must be a whole number.")),
            ("type: number, max: 0.5", json!("0.25"), Ok(Some(json!(0.25)))),
            ("type: number", json!("NaN"), wrong("It must be a number.")),
            ("type: choice, choices: [1.10, b]", json!("1.10"), Ok(Some(json!("1.10")))),
            ("type: choice, choices: [1.10], default: 1.10", json!(null), Ok(Some(json!("1.10")))),
            ("type: choice, choices: [a, b]", json!(["a"]), wrong("It must be among a, b.")),
            (
                "type: multiselect, choices: [a, b]",
                json!(["b", "a", "b"]),
                Ok(Some(json!(["a", "b"]))),
            ),
            (
                "type: multiselect, choices: [a, b], max: 1",
                json!(["a", "b"]),
                wrong("Pick at most 1."),
            ),
        ] {
            let question: Question =
                serde_yaml::from_str(&format!("{{variable: v, {declared}}}")).unwrap();
            assert_eq!(question.accept(Some(&answer)), expected, "{declared}");
        }
    }
}
