//! A run's request for approval: checking, pending, and then decided.

use anyhow::Result;
use rusqlite::{Connection, Row, params};
use serde_json::{Value, json};

use super::runs::insert_row;
use super::{NewRun, Run, Status, Store};
use crate::launch::Launch;
use crate::{now, time_text};

/// AWX's launch type for a run that another one needs first.
const PLAN_LAUNCH_TYPE: &str = "dependency";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ApprovalState {
    /// The plan has not ended yet.
    Checking,
    Pending,
    Approved,
    Denied,
    Expired,
    /// The run was canceled, or its plan failed, before anybody decided.
    Withdrawn,
}

impl ApprovalState {
    pub const ALL: [Self; 6] = [
        Self::Checking,
        Self::Pending,
        Self::Approved,
        Self::Denied,
        Self::Expired,
        Self::Withdrawn,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Checking => "checking",
            Self::Pending => "pending",
            Self::Approved => "approved",
            Self::Denied => "denied",
            Self::Expired => "expired",
            Self::Withdrawn => "withdrawn",
        }
    }

    /// The status that AWX gives an approval in this state.
    pub fn awx_status(self) -> &'static str {
        match self {
            Self::Checking => "new",
            Self::Pending => "pending",
            Self::Approved => "successful",
            Self::Denied | Self::Expired => "failed",
            Self::Withdrawn => "canceled",
        }
    }
}

#[derive(Clone)]
pub struct Approval {
    pub state: ApprovalState,
    /// The run that checks this one, and whose log is the plan.
    pub plan: i64,
    pub expires: Option<i64>,
    pub decided_by: Option<String>,
    pub decided: Option<i64>,
}

impl Approval {
    /// As the API and webhooks show it.
    pub fn to_json(&self) -> Value {
        json!({
            "state": self.state.name(),
            "plan": self.plan,
            "expires": self.expires.map(time_text),
            "decided_by": self.decided_by,
            "decided": self.decided.map(time_text),
        })
    }

    pub(super) fn read(row: &Row<'_>) -> rusqlite::Result<Option<Self>> {
        let Some(name) = row.get::<_, Option<String>>("approval")? else { return Ok(None) };
        let state = ApprovalState::ALL.into_iter().find(|state| state.name() == name);
        Ok(Some(Self {
            state: state.unwrap_or(ApprovalState::Withdrawn),
            plan: row.get("plan_id")?,
            expires: row.get("approval_expires")?,
            decided_by: row.get("decided_by")?,
            decided: row.get("decided")?,
        }))
    }
}

/// Queues the check of `run`, and returns its id.
pub(super) fn insert_plan(database: &Connection, run: &NewRun) -> Result<i64> {
    let launch = Launch { check: true, ..run.launch.clone() };
    insert_row(database, &NewRun { launch_type: PLAN_LAUNCH_TYPE, launch, ..run.clone() }, None)
}

impl Store {
    /// The runs whose plan has ended, and those whose request has expired.
    pub(crate) fn approvals_to_advance(&self) -> Result<Vec<Run>> {
        let clauses = "WHERE status = 'waiting' AND (approval_expires <= ? OR approval = \
            'checking' AND NOT EXISTS (SELECT 1 FROM runs AS plan WHERE plan.id = runs.plan_id \
            AND plan.finished IS NULL))";
        self.select(clauses, [now()])
    }

    /// Queues another check for a run that is still being checked.
    pub(crate) fn check_again(&self, id: i64, run: &NewRun) -> Result<()> {
        let mut database = self.database();
        let transaction = database.transaction()?;
        let plan = insert_plan(&transaction, run)?;
        let update = "UPDATE runs SET plan_id = ? WHERE id = ? AND approval = 'checking'";
        if transaction.execute(update, (plan, id))? == 1 {
            transaction.commit()?;
        }
        Ok(())
    }

    /// Opens the request. From now on the run has its plan's commit, definition and answers.
    pub(crate) fn request_approval(&self, id: i64, plan: &Run, expires: i64) -> Result<bool> {
        let update = "UPDATE runs SET approval = 'pending', approval_expires = ?, revision = ?, \
            definition_id = ?, launch = json_set(?, '$.check', json('false')) \
            WHERE id = ? AND approval = 'checking'";
        let launch = serde_json::to_value(&plan.launch)?;
        let values = params![expires, plan.revision, plan.definition_id, launch, id];
        Ok(self.database().execute(update, values)? == 1)
    }

    /// Approves, denies or expires a pending request. Returns false if it is no longer pending.
    pub(crate) fn decide(
        &self,
        id: i64,
        decision: ApprovalState,
        by: Option<&str>,
    ) -> Result<bool> {
        let who = by.unwrap_or_default();
        let (status, explanation) = match decision {
            ApprovalState::Approved => (Status::Pending, String::new()),
            ApprovalState::Denied => (Status::Canceled, format!("{who} denied it.")),
            _ => (Status::Canceled, "Nobody approved it in time.".into()),
        };
        let update = "UPDATE runs SET approval = ?1, decided_by = ?2, decided = ?3, status = ?4, \
            explanation = ?5, finished = iif(?4 = 'pending', NULL, ?3) WHERE id = ?6 AND \
            approval = 'pending' AND (approval_expires > ?3 OR ?1 = 'expired')";
        let values = params![decision.name(), by, now(), status.name(), explanation, id];
        Ok(self.database().execute(update, values)? == 1)
    }
}
