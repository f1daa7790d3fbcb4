//! Requests for approval, as AWX's workflow approvals. A request has the id of its run.

use axum::http::StatusCode;
use axum::response::IntoResponse;
use serde_json::{Value, json};

use super::Web;
use super::error::ApiError;
use super::lists::Listing;
use super::request::Request;
use super::response::{self, RouteResult};
use crate::rights::Right;
use crate::store::{ApprovalState, Condition, Identity, Run};
use crate::time_text;

impl Web {
    pub(super) fn list_approvals(&self, request: &Request) -> RouteResult {
        let mut listing = Listing::from_request(request)?;
        for condition in listing.conditions.iter_mut().filter(|one| one.field == "status") {
            condition.field = "approval__status".into();
        }
        listing.conditions.push(Condition::new("approval__state", "isnull", "false"));
        let (count, runs) = self.search_runs(request, &listing)?;
        let identity = request.identity()?;
        listing.reply(
            count,
            runs.iter().filter_map(|run| self.describe_approval(run, identity)).collect(),
        )
    }

    pub(super) fn show_approval(&self, request: &Request) -> RouteResult {
        let described = self.describe_approval(&self.run(request)?, request.identity()?);
        described.map(response::json).ok_or(ApiError::NotFound)
    }

    fn describe_approval(&self, run: &Run, identity: &Identity) -> Option<Value> {
        let approval = run.approval.as_ref()?;
        let url = format!("/api/v2/workflow_approvals/{}/", run.id);
        let is_pending = approval.state == ApprovalState::Pending;
        Some(json!({
            "id": run.id,
            "type": "workflow_approval",
            "url": url,
            "related": {
                "approve": format!("{url}approve/"),
                "deny": format!("{url}deny/"),
                "job": format!("/api/v2/jobs/{}/", run.id),
                "plan": format!("/api/v2/jobs/{}/", approval.plan),
            },
            "summary_fields": {
                "created_by": { "username": run.launched_by },
                "approved_or_denied_by": approval.decided_by.as_ref().map(|name| json!({ "username": name })),
            },
            "name": run.job_name,
            "created": time_text(run.created),
            "finished": approval.decided.or(run.finished).map(time_text),
            "status": approval.state.awx_status(),
            "failed": matches!(approval.state, ApprovalState::Denied | ApprovalState::Expired),
            "timed_out": approval.state == ApprovalState::Expired,
            "approval_expiration": approval.expires.filter(|_| is_pending).map(time_text),
            "can_approve_or_deny": is_pending
                && identity.rights.has(Right::Approve)
                && run.requester != identity.name,
        }))
    }

    pub(super) fn approve(&self, request: &Request) -> RouteResult {
        let run = self.run(request)?;
        if run.approval.is_some() && run.requester == request.identity()?.name {
            return Err(ApiError::forbidden("This token launched it, so another must approve it."));
        }
        let is_pending =
            run.approval.as_ref().is_some_and(|one| one.state == ApprovalState::Pending);
        let changes = match self.server.catalogue().by_id(run.job_id) {
            Some(job) if is_pending => self.server.changes_since_plan(&run, job)?.join(", "),
            _ => String::new(),
        };
        if !changes.is_empty() {
            let detail = format!(
                "Its job has changed since the plan was made: {changes}. Deny it, and launch it again."
            );
            return Err(ApiError::new(StatusCode::CONFLICT, detail));
        }
        self.decide(request, &run, ApprovalState::Approved)
    }

    pub(super) fn deny(&self, request: &Request) -> RouteResult {
        self.decide(request, &self.run(request)?, ApprovalState::Denied)
    }

    fn decide(&self, request: &Request, run: &Run, decision: ApprovalState) -> RouteResult {
        let approval = run.approval.as_ref().ok_or(ApiError::NotFound)?;
        // A request that was still being checked when it was read above may not be decided yet.
        let is_pending = approval.state == ApprovalState::Pending;
        if is_pending && self.server.decide(run.id, decision, Some(&request.identity()?.name))? {
            return Ok(StatusCode::NO_CONTENT.into_response());
        }
        Err(ApiError::bad_request(match approval.state {
            ApprovalState::Checking => "Its plan is not ready yet.",
            _ => "It has been decided already, or has expired.",
        }))
    }
}
