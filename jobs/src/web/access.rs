//! Authentication: tokens, login sessions, throttling and CSRF protection.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use aws_lc_rs::constant_time::verify_slices_are_equal;
use aws_lc_rs::digest::{SHA256, digest};
use axum::http::header::{LOCATION, SET_COOKIE};
use axum::http::{Method, StatusCode};
use axum::response::{AppendHeaders, IntoResponse};
use base64::prelude::{BASE64_STANDARD, Engine};
use cookie::{Cookie, SameSite};
use muster_values::lock;
use serde_json::json;

use super::error::{ApiError, TOO_MANY_ATTEMPTS};
use super::request::Request;
use super::response::{self, RouteResult};
use super::{Web, lists, pages};
use crate::rights::Right;
use crate::store::Identity;

/// The cookies have AWX's names, because the awx command looks for them.
const SESSION_COOKIE: &str = "awx_sessionid";
const CSRF_COOKIE: &str = "csrftoken";
const SESSION_LIFETIME: Duration = Duration::from_secs(12 * 3600);

const MAX_FAILURES: u32 = 10;
const FAILURE_WINDOW: Duration = Duration::from_secs(60);

/// Counts failed attempts for each client address, along with the time of the first.
#[derive(Default)]
pub struct Throttle(Mutex<HashMap<IpAddr, (Instant, u32)>>);

impl Throttle {
    /// Runs `attempt` unless the caller has failed too often. Attempts run one at a time, so that
    /// parallel requests cannot exceed the limit.
    pub fn attempt<T>(
        &self,
        caller: IpAddr,
        attempt: impl FnOnce() -> anyhow::Result<Option<T>>,
    ) -> Result<Option<T>, ApiError> {
        // One IPv6 client usually controls a whole /64, so failures are counted by that prefix.
        let key = match caller {
            IpAddr::V6(address) => IpAddr::V6((address.to_bits() & !0 << 64).into()),
            address => address,
        };
        let mut failures = lock(&self.0);
        failures.retain(|_, (first, _)| first.elapsed() < FAILURE_WINDOW);
        if failures.get(&key).is_some_and(|(_, count)| *count >= MAX_FAILURES) {
            return Err(ApiError::Throttled(FAILURE_WINDOW));
        }
        let outcome = attempt()?;
        if outcome.is_none() {
            failures.entry(key).or_insert((Instant::now(), 0)).1 += 1;
        }
        Ok(outcome)
    }
}

pub fn require_right(identity: &Identity, needed: Right) -> Result<(), ApiError> {
    let rights = &identity.rights;
    Err(ApiError::forbidden(match needed {
        _ if rights.has(needed) => return Ok(()),
        _ if rights.is_metrics_only => "This token may only read the metrics.",
        _ if rights.is_read_only() => "This token is read-only.",
        Right::Approve => "This token may not approve or deny.",
        _ => "This token may not launch or cancel.",
    }))
}

/// The caller, as the only entry in a list of AWX's users.
pub fn current_user(_: &Web, request: &Request) -> RouteResult {
    let identity = request.identity()?;
    let rights = &identity.rights;
    let user = json!({
        "id": 1,
        "type": "user",
        "username": identity.name,
        "is_superuser": rights.may_launch && rights.has_all_jobs(),
        "is_system_auditor": rights.is_read_only() && rights.has_all_jobs(),
    });
    lists::from_values(request, vec![user])
}

/// Compares two secrets in constant time, so that the timing reveals nothing about either.
pub fn is_same_secret(left: &str, right: &str) -> bool {
    verify_slices_are_equal(
        digest(&SHA256, left.as_bytes()).as_ref(),
        digest(&SHA256, right.as_bytes()).as_ref(),
    )
    .is_ok()
}

/// A session's CSRF token. It is derived from the session's secret, so another site cannot know it,
/// even if that site can plant cookies.
fn csrf_token_for(session: &str) -> String {
    hex::encode(digest(&SHA256, format!("proof of {session}").as_bytes()))
}

impl Request {
    fn session(&self) -> Option<&str> {
        Cookie::split_parse(self.header("cookie")?)
            .flatten()
            .find(|cookie| cookie.name() == SESSION_COOKIE)?
            .value_raw()
    }

    /// The token in the Authorization header: a bearer token, or the password of Basic
    /// authentication.
    fn token(&self) -> Option<String> {
        let (scheme, value) = self.header("authorization")?.split_once(' ')?;
        if !scheme.eq_ignore_ascii_case("basic") {
            return Some(value.trim().into());
        }
        let credentials = String::from_utf8(BASE64_STANDARD.decode(value.trim()).ok()?).ok()?;
        let (_user, password) = credentials.split_once(':')?;
        Some(password.into())
    }

    fn is_from_another_site(&self) -> bool {
        match (self.header("sec-fetch-site"), self.header("origin")) {
            (Some(site), _) => !matches!(site, "same-origin" | "none"),
            (None, Some(origin)) => {
                origin.split_once("://").map(|(_, host)| host) != self.header("host")
            }
            (None, None) => false,
        }
    }

    /// The value of a Set-Cookie header. Only the session's cookie is hidden from scripts, because
    /// the pages must read the CSRF token.
    fn cookie(&self, name: &str, value: &str, lifetime: Duration) -> String {
        Cookie::build((name, value))
            .path("/")
            .max_age(lifetime.try_into().unwrap_or_default())
            .same_site(SameSite::Lax)
            .http_only(name == SESSION_COOKIE)
            .secure(self.is_secure)
            .to_string()
    }
}

impl Web {
    pub(super) fn identify(&self, request: &Request) -> Result<Identity, ApiError> {
        let store = &self.server.store;
        if let Some(token) = request.token() {
            // A valid token is never throttled. Otherwise one broken script would lock out every
            // client on its machine.
            if let Some(identity) = store.authenticate(&token)? {
                return Ok(identity);
            }
            self.logins.attempt::<()>(request.caller, || Ok(None))?;
            return Err(ApiError::InvalidToken);
        }
        let session = request.session().unwrap_or_default();
        let Some(identity) = store.authenticate(session)? else {
            let wants_a_page = matches!(request.method, Method::GET | Method::HEAD)
                && !request.raw_path.starts_with("/api")
                && request
                    .header("accept")
                    .is_some_and(|media_types| media_types.contains("text/html"));
            return Err(if wants_a_page {
                ApiError::LoginRequired(request.raw_path.clone())
            } else {
                ApiError::NoCredentials
            });
        };
        let passes_csrf_check = !request.is_from_another_site()
            && request
                .header("x-csrftoken")
                .is_some_and(|csrf_token| is_same_secret(csrf_token, &csrf_token_for(session)));
        let is_read = matches!(request.method, Method::GET | Method::HEAD | Method::OPTIONS);
        if !passes_csrf_check && !is_read {
            return Err(ApiError::forbidden(
                "CSRF Failed: send the cookie csrftoken as the header X-CSRFToken, from this site.",
            ));
        }
        Ok(identity)
    }

    /// Opens a login session. The password is a token, and the user name is ignored.
    pub(super) fn log_in(&self, request: &Request) -> RouteResult {
        if request.is_from_another_site() {
            return Err(ApiError::forbidden("A login from another site is refused."));
        }
        let fields = request.fields()?;
        let store = &self.server.store;
        let text = |name: &str| fields.get(name).and_then(|value| value.as_str()).map(str::trim);
        let is_local = |path: &&str| {
            path.starts_with('/')
                && !path.starts_with("//")
                && path.chars().all(|c| c.is_ascii_graphic() && c != '\\')
        };
        let next = text("next").filter(is_local);
        let token = text("password").or(text("token")).unwrap_or_default();
        let refuse = |status, message| Ok(pages::login(status, next, message));
        let identity = match self.logins.attempt(request.caller, || store.authenticate(token)) {
            Ok(Some(identity)) => identity,
            Ok(None) => return refuse(StatusCode::UNAUTHORIZED, "That token is not valid."),
            Err(ApiError::Throttled(_)) => {
                return refuse(StatusCode::TOO_MANY_REQUESTS, TOO_MANY_ATTEMPTS);
            }
            Err(error) => return Err(error),
        };
        if identity.rights.is_metrics_only {
            return refuse(StatusCode::FORBIDDEN, "That token may only read the metrics.");
        }
        let session = store.open_session(&identity, SESSION_LIFETIME)?;
        let location = [(LOCATION, next.unwrap_or("/"))];
        let cookie_name = [("x-api-session-cookie-name", SESSION_COOKIE)];
        let cookies = AppendHeaders([
            (SET_COOKIE, request.cookie(SESSION_COOKIE, &session, SESSION_LIFETIME)),
            (SET_COOKIE, request.cookie(CSRF_COOKIE, &csrf_token_for(&session), SESSION_LIFETIME)),
        ]);
        Ok((StatusCode::FOUND, location, cookie_name, cookies).into_response())
    }

    pub(super) fn log_out(&self, request: &Request) -> RouteResult {
        self.server.store.close_session(request.session().unwrap_or_default())?;
        let expired_cookies = [SESSION_COOKIE, CSRF_COOKIE]
            .map(|name| (SET_COOKIE, request.cookie(name, "", Duration::ZERO)));
        Ok((StatusCode::NO_CONTENT, AppendHeaders(expired_cookies)).into_response())
    }

    /// Issues the token that `awx login` asks for. It is a session, with no more access than the
    /// token that opens it.
    pub(super) fn issue_session_token(&self, request: &Request) -> RouteResult {
        let mut identity = request.identity()?.clone();
        if request.fields()?.get("scope").is_some_and(|scope| scope == "read") {
            identity.rights.may_launch = false;
            identity.rights.may_approve = false;
        }
        let token = self.server.store.open_session(&identity, SESSION_LIFETIME)?;
        let scope = if identity.rights.is_read_only() { "read" } else { "write" };
        let issued = json!({ "type": "o_auth2_access_token", "token": token, "scope": scope });
        Ok((StatusCode::CREATED, response::json(issued)).into_response())
    }
}
