//! Translates AWX's filters on runs into SQL. Statements are built only from text in this file,
//! never from the request's.

use anyhow::Result;
use rusqlite::params_from_iter;
use rusqlite::types::Value;

use super::runs::SELECT;
use super::{Run, Store};

/// One filter, such as `status__in=failed,error`.
pub struct Condition {
    pub field: String,
    pub operator: String,
    pub value: String,
}

impl Condition {
    pub fn new(field: &str, operator: &str, value: impl ToString) -> Self {
        Self { field: field.into(), operator: operator.into(), value: value.to_string() }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Type {
    Integer,
    Text,
    Time,
    Boolean,
}

const JOB_NAME_SQL: &str = "(SELECT name FROM jobs WHERE jobs.id = job_id)";
/// The same as `ApprovalState::awx_status`.
const APPROVAL_STATUS_SQL: &str = "CASE approval WHEN 'checking' THEN 'new' WHEN 'pending' THEN \
    'pending' WHEN 'approved' THEN 'successful' WHEN 'withdrawn' THEN 'canceled' ELSE 'failed' END";

/// The fields that runs can be filtered by: the name, the SQL expression, the type, and whether the
/// expression also works on the `counts` table.
pub const RUN_FIELDS: [(&str, &str, Type, bool); 16] = [
    ("id", "id", Type::Integer, false),
    ("name", JOB_NAME_SQL, Type::Text, true),
    ("job_template", "job_id", Type::Integer, true),
    ("job_template__id", "job_id", Type::Integer, true),
    ("job_template__name", JOB_NAME_SQL, Type::Text, true),
    ("unified_job_template", "job_id", Type::Integer, true),
    ("status", "status", Type::Text, true),
    ("failed", "(status IN ('failed', 'error', 'canceled'))", Type::Boolean, true),
    ("launch_type", "launch_type", Type::Text, true),
    ("job_type", "iif(launch ->> 'check', 'check', 'run')", Type::Text, false),
    ("limit", "coalesce(launch ->> 'limit', '')", Type::Text, false),
    ("approval__state", "approval", Type::Text, false),
    ("approval__status", APPROVAL_STATUS_SQL, Type::Text, false),
    ("created", "created", Type::Time, false),
    ("started", "started", Type::Time, false),
    ("finished", "finished", Type::Time, false),
];

pub struct Search {
    clauses: Vec<String>,
    values: Vec<Value>,
    can_use_counts: bool,
    order: String,
}

impl Type {
    pub fn name(self) -> &'static str {
        match self {
            Self::Integer => "integer",
            Self::Boolean => "boolean",
            Self::Text | Self::Time => "string",
        }
    }

    fn parse(self, text: &str) -> Result<Value, String> {
        let as_utc = || {
            text.parse::<jiff::civil::DateTime>()
                .and_then(|time| jiff::tz::TimeZone::UTC.to_timestamp(time))
        };
        let number = match self {
            Self::Text => return Ok(text.to_owned().into()),
            Self::Integer => text.parse().ok(),
            Self::Time => text
                .parse::<jiff::Timestamp>()
                .or_else(|_| as_utc())
                .ok()
                .map(|time| time.as_millisecond()),
            Self::Boolean => ["false", "true", "0", "1"]
                .iter()
                .position(|word| word.eq_ignore_ascii_case(text))
                .map(|index| index as i64 % 2),
        };
        number.map(Value::Integer).ok_or_else(|| format!("'{text}' is not a value of that field."))
    }
}

fn field(name: &str) -> Result<(&'static str, Type, bool), String> {
    let found = RUN_FIELDS.iter().find(|(known, ..)| *known == name);
    found
        .map(|&(_, sql, kind, can_use_counts)| (sql, kind, can_use_counts))
        .ok_or_else(|| format!("Jobs cannot be filtered or ordered by '{name}'."))
}

impl Search {
    /// `order` is the field to sort by, and whether the order is descending.
    pub fn new(conditions: &[Condition], order: Option<(&str, bool)>) -> Result<Self, String> {
        let (by, descends) = order.unwrap_or(("id", false));
        // Ids are assigned in order of creation, so sorting by id gives the same order.
        let sort_field = if by == "created" || by == "modified" { "id" } else { by };
        let (column, ..) = field(sort_field)?;
        let direction = if descends { "DESC" } else { "ASC" };
        let order = if column == "id" {
            format!("id {direction}")
        } else {
            format!("{column} {direction}, id {direction}")
        };
        let mut search =
            Self { clauses: vec!["1".into()], values: Vec::new(), can_use_counts: true, order };
        conditions.iter().try_for_each(|condition| search.add(condition)).map(|()| search)
    }

    pub fn limit_to_jobs(&mut self, ids: &[i64]) {
        self.clauses.push("job_id IN (SELECT value FROM json_each(?))".into());
        self.values.push(serde_json::json!(ids).to_string().into());
    }

    fn page_sql(&self, skip: usize, take: usize) -> String {
        format!(
            "{SELECT} WHERE {} ORDER BY {} LIMIT {take} OFFSET {skip}",
            self.clauses.join(" AND "),
            self.order
        )
    }

    fn add(
        &mut self,
        Condition { field: name, operator, value }: &Condition,
    ) -> Result<(), String> {
        let (column, kind, can_use_counts) = field(name)?;
        let values: Vec<_> =
            if operator == "in" { value.split(',').take(1000).collect() } else { vec![value] };
        let clause = match operator.as_str() {
            "exact" if column == JOB_NAME_SQL => {
                "job_id = (SELECT id FROM jobs WHERE name = ?)".into()
            }
            "exact" => format!("{column} = ?"),
            "iexact" => format!("lower({column}) = lower(?)"),
            "gt" => format!("{column} > ?"),
            "gte" => format!("{column} >= ?"),
            "lt" => format!("{column} < ?"),
            "lte" => format!("{column} <= ?"),
            "in" => format!("{column} IN ({})", vec!["?"; values.len()].join(",")),
            "contains" => format!("instr({column}, ?) > 0"),
            "icontains" => format!("instr(lower({column}), lower(?)) > 0"),
            "startswith" => format!("instr({column}, ?) = 1"),
            // In this form it can use an index of the rows that have a value.
            "isnull" if value == "false" => format!("{column} IS NOT NULL AND NOT ?"),
            "isnull" => format!("({column} IS NULL) = ?"),
            other => return Err(format!("There is no filter '{other}'.")),
        };
        let kind = if operator == "isnull" { Type::Boolean } else { kind };
        let parsed =
            values.into_iter().map(|text| kind.parse(text)).collect::<Result<Vec<_>, _>>()?;
        self.values.extend(parsed);
        self.clauses.push(clause);
        self.can_use_counts &= can_use_counts;
        Ok(())
    }
}

impl Store {
    /// How many runs match, and a page of them.
    pub(crate) fn search(
        &self,
        search: &Search,
        skip: usize,
        take: usize,
    ) -> Result<(usize, Vec<Run>)> {
        let database = self.database();
        let clauses = search.clauses.join(" AND ");
        let values = || params_from_iter(&search.values);
        let count_sql = if search.can_use_counts {
            "coalesce(sum(runs), 0) FROM counts"
        } else {
            "count(*) FROM runs"
        };
        let count: u32 = database
            .prepare_cached(&format!("SELECT {count_sql} WHERE {clauses}"))?
            .query_row(values(), |row| row.get(0))?;
        // With the limit cut to the matches that remain, SQLite stops at the last match and does
        // not scan the runs after it.
        let take = take.min((count as usize).saturating_sub(skip));
        let mut statement = database.prepare_cached(&search.page_sql(skip, take))?;
        Ok((count as usize, statement.query_map(values(), Run::read)?.collect::<Result<_, _>>()?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn common_lists_do_not_sort_the_whole_history() {
        let state = tempfile::tempdir().unwrap();
        let store = Store::open(state.path()).unwrap();
        let exact = |field: &&str| Condition {
            field: field.to_string(),
            operator: "exact".into(),
            value: "1".into(),
        };
        for fields in
            [&[][..], &["status"], &["name"], &["job_template"], &["job_template", "status"]]
        {
            for by in ["id", "created", "started", "finished"] {
                let search =
                    Search::new(&Vec::from_iter(fields.iter().map(exact)), Some((by, true)))
                        .unwrap();
                let database = store.database();
                let mut plan = database
                    .prepare(&format!("EXPLAIN QUERY PLAN {}", search.page_sql(0, 25)))
                    .unwrap();
                let steps = plan
                    .query_map(params_from_iter(&search.values), |row| row.get::<_, String>(3))
                    .unwrap();
                let steps: String = steps.map(Result::unwrap).collect();
                assert!(
                    steps.contains("runs") && !steps.contains("TEMP B-TREE"),
                    "{fields:?} by {by}: {steps}"
                );
            }
        }
    }
}
