//! Who is asking: tokens, logins, and the guards on both.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use aws_lc_rs::constant_time::verify_slices_are_equal;
use aws_lc_rs::digest::{SHA256, digest};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use super::message::{Answer, Reply, Request, refuse};
use super::{Web, pages};
use crate::lock;
use crate::store::{Access, Bearer};

/// AWX's names, which its command looks for.
const SESSION: &str = "awx_sessionid";
const CSRF: &str = "csrftoken";
const SESSION_LIFETIME: Duration = Duration::from_secs(12 * 3600);

const MOST_FAILURES: u32 = 10;
const WINDOW: Duration = Duration::from_secs(60);

/// Failures by the caller's address, with the time of the first.
#[derive(Default)]
pub struct Throttle(Mutex<HashMap<IpAddr, (Instant, u32)>>);

impl Throttle {
    /// Makes the attempt unless the caller has failed too often. One at a time, so that a burst gains nothing.
    pub fn attempt<T>(
        &self,
        caller: IpAddr,
        attempt: impl FnOnce() -> anyhow::Result<Option<T>>,
    ) -> Result<Option<T>, Reply> {
        // Anybody has a whole /64 of IPv6.
        let key = match caller {
            IpAddr::V6(address) => IpAddr::V6((address.to_bits() & !0 << 64).into()),
            address => address,
        };
        let mut failures = lock(&self.0);
        failures.retain(|_, (first, _)| first.elapsed() < WINDOW);
        if failures.get(&key).is_some_and(|(_, count)| *count >= MOST_FAILURES) {
            return Err(refuse(429, "Too many failed attempts. Try again in a minute.")
                .with("retry-after", WINDOW.as_secs().to_string()));
        }
        let outcome = attempt()?;
        if outcome.is_none() {
            failures.entry(key).or_insert((Instant::now(), 0)).1 += 1;
        }
        Ok(outcome)
    }
}

/// The caller, as AWX describes a user.
pub fn user_of(bearer: &Bearer) -> serde_json::Value {
    let is_read_only = bearer.access.is_read_only();
    json!({
        "id": 1, "type": "user", "username": bearer.name,
        "is_superuser": !is_read_only, "is_system_auditor": is_read_only,
    })
}

/// In a time that tells nothing of either.
pub fn is_same_secret(one: &str, other: &str) -> bool {
    verify_slices_are_equal(
        digest(&SHA256, one.as_bytes()).as_ref(),
        digest(&SHA256, other.as_bytes()).as_ref(),
    )
    .is_ok()
}

/// Another site cannot know it, even if it can plant cookies.
fn proof_of(session: &str) -> String {
    hex::encode(digest(&SHA256, format!("proof of {session}").as_bytes()))
}

impl Request {
    fn session(&self) -> Option<&str> {
        self.header("cookie")?
            .split(';')
            .find_map(|pair| pair.trim().strip_prefix(SESSION)?.strip_prefix('='))
    }

    /// As a bearer's, or as Basic's password.
    fn token(&self) -> Option<String> {
        let (scheme, value) = self.header("authorization")?.split_once(' ')?;
        if !scheme.eq_ignore_ascii_case("basic") {
            return Some(value.trim().into());
        }
        Some(
            String::from_utf8(BASE64_STANDARD.decode(value.trim()).ok()?)
                .ok()?
                .split_once(':')?
                .1
                .into(),
        )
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
        let hidden = if name == SESSION { "; HttpOnly" } else { "" };
        let secure = if self.is_secure { "; Secure" } else { "" };
        format!(
            "{name}={value}; Path=/; Max-Age={}; SameSite=Lax{hidden}{secure}",
            lifetime.as_secs()
        )
    }
}

impl Web {
    pub(super) fn identify(&self, request: &Request) -> Result<Bearer, Reply> {
        let store = &self.server.store;
        let unknown = |detail| refuse(401, detail).with("www-authenticate", "Bearer");
        if let Some(token) = request.token() {
            // A good token is never throttled, or one broken script would lock out its whole machine.
            if let Some(bearer) = store.bearer_of(&token)? {
                return Ok(bearer);
            }
            self.logins.attempt::<()>(request.caller, || Ok(None))?;
            return Err(unknown("The token is not valid."));
        }
        let session = request.session().unwrap_or_default();
        let Some(bearer) = store.bearer_of(session)? else {
            let wants_a_page = request.method == "GET"
                && !request.raw_path.starts_with("/api")
                && request.header("accept").is_some_and(|kinds| kinds.contains("text/html"));
            let next: String =
                url::form_urlencoded::byte_serialize(request.raw_path.as_bytes()).collect();
            return Err(if wants_a_page {
                Reply::empty(302).with("location", format!("/login?next={next}"))
            } else {
                unknown("Authentication credentials were not provided.")
            });
        };
        let is_proven = !request.is_from_another_site()
            && request
                .header("x-csrftoken")
                .is_some_and(|proof| is_same_secret(proof, &proof_of(session)));
        if !is_proven && !matches!(request.method.as_str(), "GET" | "OPTIONS") {
            return Err(refuse(
                403,
                "CSRF Failed: send the cookie csrftoken as the header X-CSRFToken, from this site.",
            ));
        }
        Ok(bearer)
    }

    /// The password is a token; the user's name counts for nothing.
    pub(super) fn log_in(&self, request: &Request) -> Answer {
        if request.is_from_another_site() {
            return Err(refuse(403, "A login from another site is refused."));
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
        let bearer = match self.logins.attempt(request.caller, || {
            store.bearer_of(text("password").or(text("token")).unwrap_or_default())
        }) {
            Ok(bearer) => {
                bearer.ok_or_else(|| pages::login(401, next, "That token is not valid."))?
            }
            Err(refusal) if refusal.status == 429 => {
                return Err(pages::login(
                    429,
                    next,
                    "Too many failed attempts. Try again in a minute.",
                ));
            }
            Err(fault) => return Err(fault),
        };
        if bearer.access == Access::Metrics {
            return Err(pages::login(403, next, "That token may only read the metrics."));
        }
        let session = store.open_session(&bearer, SESSION_LIFETIME)?;
        Ok((Reply::empty(302)
            .with("location", next.unwrap_or("/"))
            .with("x-api-session-cookie-name", SESSION))
        .with("set-cookie", request.cookie(SESSION, &session, SESSION_LIFETIME))
        .with("set-cookie", request.cookie(CSRF, &proof_of(&session), SESSION_LIFETIME)))
    }

    pub(super) fn log_out(&self, request: &Request) -> Answer {
        self.server.store.close_session(request.session().unwrap_or_default())?;
        Ok([SESSION, CSRF].into_iter().fold(Reply::empty(204), |reply, name| {
            reply.with("set-cookie", request.cookie(name, "", Duration::ZERO))
        }))
    }

    /// For `awx login`: a session, which may do no more than the token that opens it.
    pub(super) fn lend_token(&self, request: &Request, bearer: &Bearer) -> Answer {
        let mut bearer = bearer.clone();
        if request.fields()?.get("scope").is_some_and(|scope| scope == "read") {
            bearer.access = bearer.access.min(Access::Read);
        }
        let token = self.server.store.open_session(&bearer, SESSION_LIFETIME)?;
        let scope = if bearer.access.is_read_only() { "read" } else { "write" };
        Ok(Reply::json(json!({ "type": "o_auth2_access_token", "token": token, "scope": scope }))
            .status(201))
    }
}
