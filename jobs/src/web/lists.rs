//! AWX's conventions for lists: pagination, filters and ordering. Also the OPTIONS replies from
//! which the awx command builds its flags.

use std::cmp::Ordering;

use axum::http::StatusCode;
use axum::http::header::ALLOW;
use axum::response::IntoResponse;
use serde_json::{Map, Value, json};

use super::error::ApiError;
use super::request::Request;
use super::response::{self, RouteResult};
use crate::store::{Condition, RUN_FIELDS};

const OPERATORS: [&str; 11] = [
    "exact",
    "iexact",
    "gt",
    "gte",
    "lt",
    "lte",
    "in",
    "contains",
    "icontains",
    "startswith",
    "isnull",
];
const NON_FILTER_PARAMETERS: [&str; 6] =
    ["page", "page_size", "order_by", "order", "format", "no_truncate"];

pub struct Listing<'a> {
    request: &'a Request,
    page: usize,
    pub size: usize,
    pub conditions: Vec<Condition>,
    /// The field to sort by, and whether the order is descending.
    pub order: Option<(&'a str, bool)>,
}

impl<'a> Listing<'a> {
    pub fn from_request(request: &'a Request) -> Result<Self, ApiError> {
        let condition = |(name, value): &(String, String)| {
            let without_operator =
                if name == "search" { ("name", "icontains") } else { (name.as_str(), "exact") };
            let (field, operator) = name
                .rsplit_once("__")
                .filter(|(_, operator)| OPERATORS.contains(operator))
                .unwrap_or(without_operator);
            Condition { field: field.into(), operator: operator.into(), value: value.clone() }
        };
        let order = request
            .parameter("order_by")
            .or(request.parameter("order"))
            .and_then(|fields| fields.split(',').next());
        let conditions: Vec<_> = request
            .query
            .iter()
            .filter(|(name, _)| !NON_FILTER_PARAMETERS.contains(&name.as_str()))
            .map(condition)
            .collect();
        if conditions.len() > 20 {
            return Err(ApiError::bad_request("There are too many filters."));
        }
        Ok(Self {
            request,
            page: request.number::<u32>("page")?.unwrap_or(1).max(1) as usize,
            size: request.number("page_size")?.unwrap_or(25).clamp(1, 200),
            conditions,
            order: order
                .map(|field| field.strip_prefix('-').map_or((field, false), |field| (field, true))),
        })
    }

    pub fn skip(&self) -> usize {
        (self.page - 1).saturating_mul(self.size)
    }

    /// The fields of the reply that come before `results`.
    pub fn head(&self, count: usize) -> Result<Map<String, Value>, ApiError> {
        if self.page > 1 && self.skip() >= count {
            return Err(ApiError::new(StatusCode::NOT_FOUND, "Invalid page."));
        }
        let link = |page: usize| {
            let other_parameters = self.request.query.iter().filter(|(name, _)| name != "page");
            let query = url::form_urlencoded::Serializer::new(String::new())
                .extend_pairs(other_parameters)
                .append_pair("page", &page.to_string())
                .finish();
            format!("{}?{query}", self.request.raw_path)
        };
        let next = (self.skip().saturating_add(self.size) < count).then(|| link(self.page + 1));
        let previous = (self.page > 1).then(|| link(self.page - 1));
        Ok([("count", count.into()), ("next", next.into()), ("previous", previous.into())]
            .map(|(key, value)| (key.to_owned(), value))
            .into_iter()
            .collect())
    }

    pub fn reply(&self, count: usize, results: Vec<Value>) -> RouteResult {
        let mut reply = self.head(count)?;
        reply.insert("results".into(), results.into());
        Ok(response::json(reply.into()))
    }
}

fn text_of(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

fn compare(value: &Value, text: &str) -> Ordering {
    match value {
        Value::Bool(actual) => actual.cmp(&(text.eq_ignore_ascii_case("true") || text == "1")),
        _ => value.as_i64().zip(text.parse::<i64>().ok()).map_or_else(
            || text_of(value).as_str().cmp(text),
            |(actual, other)| actual.cmp(&other),
        ),
    }
}

pub fn matches_condition(
    value: &Value,
    Condition { operator, value: wanted, .. }: &Condition,
) -> bool {
    match operator.as_str() {
        "gt" => compare(value, wanted).is_gt(),
        "gte" => compare(value, wanted).is_ge(),
        "lt" => compare(value, wanted).is_lt(),
        "lte" => compare(value, wanted).is_le(),
        "in" => wanted.split(',').any(|choice| compare(value, choice).is_eq()),
        "iexact" => text_of(value).to_lowercase() == wanted.to_lowercase(),
        "contains" => text_of(value).contains(wanted),
        "icontains" => text_of(value).to_lowercase().contains(&wanted.to_lowercase()),
        "startswith" => text_of(value).starts_with(wanted),
        "isnull" => compare(&value.is_null().into(), wanted).is_eq(),
        _ => compare(value, wanted).is_eq(),
    }
}

/// Filters, sorts and paginates a list that is small enough to hold in memory.
pub fn from_values(request: &Request, mut values: Vec<Value>) -> RouteResult {
    let listing = Listing::from_request(request)?;
    let mut fields = listing
        .conditions
        .iter()
        .map(|condition| condition.field.as_str())
        .chain(listing.order.map(|(field, _)| field));
    if let Some(unknown) =
        fields.find(|field| values.first().is_some_and(|first| first.get(field).is_none()))
    {
        return Err(ApiError::bad_request(format!(
            "This list cannot be filtered or ordered by '{unknown}'."
        )));
    }
    values.retain(|value| {
        listing
            .conditions
            .iter()
            .all(|condition| matches_condition(&value[&condition.field], condition))
    });
    if let Some((field, descends)) = listing.order {
        values.sort_by_cached_key(|value| (value[field].as_i64(), text_of(&value[field])));
        if descends {
            values.reverse();
        }
    }
    listing
        .reply(values.len(), values.into_iter().skip(listing.skip()).take(listing.size).collect())
}

/// Answers an OPTIONS request. The awx command asks about id 1 whether or not it exists, and
/// silently drops any flag that is not declared here. So all of AWX's launch fields are declared,
/// which lets a launch reject the unsupported ones.
pub fn options(path: &[&str]) -> RouteResult {
    let text = "string";
    let number = "integer";
    let boolean = "boolean";
    let id = "id";
    let (method, fields) = match path {
        ["job_templates", _, "launch"] => (
            "POST",
            vec![
                ("limit", text),
                ("extra_vars", "json"),
                ("job_tags", text),
                ("skip_tags", text),
                ("job_type", text),
                ("verbosity", number),
                ("diff_mode", boolean),
                ("inventory", id),
                ("credentials", "json"),
                ("credential_passwords", "json"),
                ("scm_branch", text),
                ("forks", number),
                ("timeout", number),
                ("job_slice_count", number),
                ("execution_environment", id),
                ("labels", "json"),
                ("instance_groups", "json"),
            ],
        ),
        ["jobs" | "unified_jobs"] => (
            "GET",
            RUN_FIELDS
                .iter()
                .filter(|(name, ..)| !name.contains("__"))
                .map(|(name, _, kind, _)| (*name, kind.name()))
                .collect(),
        ),
        ["job_templates"] => (
            "GET",
            vec![
                ("id", number),
                ("name", text),
                ("description", text),
                ("playbook", text),
                ("job_type", text),
                ("status", text),
            ],
        ),
        ["schedules"] => (
            "GET",
            vec![
                ("id", number),
                ("name", text),
                ("unified_job_template", number),
                ("enabled", boolean),
            ],
        ),
        ["workflow_approvals"] => ("GET", vec![("id", number), ("name", text), ("status", text)]),
        ["me" | "ping"]
        | ["job_templates" | "jobs" | "unified_jobs" | "schedules" | "workflow_approvals", ..] => {
            ("GET", Vec::new())
        }
        _ => return Err(ApiError::NotFound),
    };
    let fields: Map<_, _> = fields
        .into_iter()
        .map(|(name, kind)| (name.to_owned(), json!({ "type": kind, "filterable": true })))
        .collect();
    let allowed = if method == "POST" { "GET, POST, HEAD, OPTIONS" } else { "GET, HEAD, OPTIONS" };
    let actions = response::json(json!({ "actions": { method: fields } }));
    Ok(([(ALLOW, allowed)], actions).into_response())
}
