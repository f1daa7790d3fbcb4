//! Authentication: tokens, login sessions, throttling and CSRF protection.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use aws_lc_rs::constant_time::verify_slices_are_equal;
use aws_lc_rs::digest::{SHA256, digest};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use super::message::{Reply, Request, RouteResult, error_reply};
use super::{Web, pages};
use crate::lock;
use crate::store::{Access, Identity};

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
    ) -> Result<Option<T>, Reply> {
        // One IPv6 client usually controls a whole /64, so failures are counted by that prefix.
        let key = match caller {
            IpAddr::V6(address) => IpAddr::V6((address.to_bits() & !0 << 64).into()),
            address => address,
        };
        let mut failures = lock(&self.0);
        failures.retain(|_, (first, _)| first.elapsed() < FAILURE_WINDOW);
        if failures.get(&key).is_some_and(|(_, count)| *count >= MAX_FAILURES) {
            return Err(error_reply(429, "Too many failed attempts. Try again in a minute.")
                .with("retry-after", FAILURE_WINDOW.as_secs().to_string()));
        }
        let outcome = attempt()?;
        if outcome.is_none() {
            failures.entry(key).or_insert((Instant::now(), 0)).1 += 1;
        }
        Ok(outcome)
    }
}

/// The caller, as AWX describes a user.
pub fn describe_user(identity: &Identity) -> serde_json::Value {
    let is_read_only = identity.access.is_read_only();
    json!({
        "id": 1,
        "type": "user",
        "username": identity.name,
        "is_superuser": !is_read_only,
        "is_system_auditor": is_read_only,
    })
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
        self.header("cookie")?
            .split(';')
            .find_map(|pair| pair.trim().strip_prefix(SESSION_COOKIE)?.strip_prefix('='))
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

    fn cookie(&self, name: &str, value: &str, lifetime: Duration) -> String {
        let http_only = if name == SESSION_COOKIE { "; HttpOnly" } else { "" };
        let secure = if self.is_secure { "; Secure" } else { "" };
        format!(
            "{name}={value}; Path=/; Max-Age={}; SameSite=Lax{http_only}{secure}",
            lifetime.as_secs()
        )
    }
}

impl Web {
    pub(super) fn identify(&self, request: &Request) -> Result<Identity, Reply> {
        let store = &self.server.store;
        let unauthorized = |detail| error_reply(401, detail).with("www-authenticate", "Bearer");
        if let Some(token) = request.token() {
            // A valid token is never throttled. Otherwise one broken script would lock out every
            // client on its machine.
            if let Some(identity) = store.authenticate(&token)? {
                return Ok(identity);
            }
            self.logins.attempt::<()>(request.caller, || Ok(None))?;
            return Err(unauthorized("The token is not valid."));
        }
        let session = request.session().unwrap_or_default();
        let Some(identity) = store.authenticate(session)? else {
            let wants_a_page = request.method == "GET"
                && !request.raw_path.starts_with("/api")
                && request
                    .header("accept")
                    .is_some_and(|media_types| media_types.contains("text/html"));
            let next: String =
                url::form_urlencoded::byte_serialize(request.raw_path.as_bytes()).collect();
            return Err(if wants_a_page {
                Reply::empty(302).with("location", format!("/login?next={next}"))
            } else {
                unauthorized("Authentication credentials were not provided.")
            });
        };
        let passes_csrf_check = !request.is_from_another_site()
            && request
                .header("x-csrftoken")
                .is_some_and(|csrf_token| is_same_secret(csrf_token, &csrf_token_for(session)));
        if !passes_csrf_check && !matches!(request.method.as_str(), "GET" | "OPTIONS") {
            return Err(error_reply(
                403,
                "CSRF Failed: send the cookie csrftoken as the header X-CSRFToken, from this site.",
            ));
        }
        Ok(identity)
    }

    /// Opens a login session. The password is a token, and the user name is ignored.
    pub(super) fn log_in(&self, request: &Request) -> RouteResult {
        if request.is_from_another_site() {
            return Err(error_reply(403, "A login from another site is refused."));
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
        let identity = match self.logins.attempt(request.caller, || store.authenticate(token)) {
            Ok(identity) => {
                identity.ok_or_else(|| pages::login(401, next, "That token is not valid."))?
            }
            Err(error) if error.status == 429 => {
                return Err(pages::login(
                    429,
                    next,
                    "Too many failed attempts. Try again in a minute.",
                ));
            }
            Err(error) => return Err(error),
        };
        if identity.access == Access::Metrics {
            return Err(pages::login(403, next, "That token may only read the metrics."));
        }
        let session = store.open_session(&identity, SESSION_LIFETIME)?;
        Ok(Reply::empty(302)
            .with("location", next.unwrap_or("/"))
            .with("x-api-session-cookie-name", SESSION_COOKIE)
            .with("set-cookie", request.cookie(SESSION_COOKIE, &session, SESSION_LIFETIME))
            .with(
                "set-cookie",
                request.cookie(CSRF_COOKIE, &csrf_token_for(&session), SESSION_LIFETIME),
            ))
    }

    pub(super) fn log_out(&self, request: &Request) -> RouteResult {
        self.server.store.close_session(request.session().unwrap_or_default())?;
        Ok([SESSION_COOKIE, CSRF_COOKIE].into_iter().fold(Reply::empty(204), |reply, name| {
            reply.with("set-cookie", request.cookie(name, "", Duration::ZERO))
        }))
    }

    /// Issues the token that `awx login` asks for. It is a session, with no more access than the
    /// token that opens it.
    pub(super) fn issue_session_token(
        &self,
        request: &Request,
        identity: &Identity,
    ) -> RouteResult {
        let mut identity = identity.clone();
        if request.fields()?.get("scope").is_some_and(|scope| scope == "read") {
            identity.access = identity.access.min(Access::Read);
        }
        let token = self.server.store.open_session(&identity, SESSION_LIFETIME)?;
        let scope = if identity.access.is_read_only() { "read" } else { "write" };
        Ok(Reply::json(json!({ "type": "o_auth2_access_token", "token": token, "scope": scope }))
            .status(201))
    }
}
