//! The ways in which a request fails, and the response for each, in AWX's formats.

use std::io;
use std::time::Duration;

use axum::http::StatusCode;
use axum::http::header::{LOCATION, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use super::response;
use crate::launch::LaunchError;
use crate::server::log_line;

pub const TOO_MANY_ATTEMPTS: &str = "Too many failed attempts. Try again in a minute.";

pub enum ApiError {
    /// A status, and a sentence that explains it.
    Detail(StatusCode, String),
    NotFound,
    NoCredentials,
    InvalidToken,
    /// A browser that is not signed in asked for the page at this path.
    LoginRequired(String),
    /// The caller has failed too often, and may try again after this time.
    Throttled(Duration),
    InvalidLaunch(LaunchError),
    InvalidCallback(String),
    Internal(anyhow::Error),
}

impl ApiError {
    pub fn new(status: StatusCode, detail: impl Into<String>) -> Self {
        Self::Detail(status, detail.into())
    }

    pub fn bad_request(detail: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, detail)
    }

    pub fn forbidden(detail: impl Into<String>) -> Self {
        Self::new(StatusCode::FORBIDDEN, detail)
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        match self {
            Self::Detail(status, detail) => with_detail(status, &detail),
            Self::NotFound => with_detail(StatusCode::NOT_FOUND, "Not found."),
            Self::NoCredentials => unauthorized("Authentication credentials were not provided."),
            Self::InvalidToken => unauthorized("The token is not valid."),
            Self::LoginRequired(path) => {
                let next: String = url::form_urlencoded::byte_serialize(path.as_bytes()).collect();
                (StatusCode::FOUND, [(LOCATION, format!("/login?next={next}"))]).into_response()
            }
            Self::Throttled(delay) => {
                let refusal = with_detail(StatusCode::TOO_MANY_REQUESTS, TOO_MANY_ATTEMPTS);
                ([(RETRY_AFTER, delay.as_secs())], refusal).into_response()
            }
            Self::InvalidLaunch(LaunchError::Answers(wrong)) => {
                let sentences = wrong.iter().map(|(name, reason)| format!("{name}: {reason}"));
                let body = response::json(json!({
                    "variables_needed_to_start": Value::from_iter(sentences),
                    "survey_errors": Value::from_iter(wrong),
                }));
                (StatusCode::BAD_REQUEST, body).into_response()
            }
            Self::InvalidLaunch(LaunchError::Field(field, reason)) => {
                let body = response::json(json!({ field: [reason] }));
                (StatusCode::BAD_REQUEST, body).into_response()
            }
            Self::InvalidCallback(message) => {
                let body = response::json(json!({ "msg": message }));
                (StatusCode::BAD_REQUEST, body).into_response()
            }
            // An internal error may name files on this machine, so its text goes only to the
            // server's log.
            Self::Internal(error) => {
                log_line(format_args!("ERROR! {error:#}"));
                let detail = "The server failed; its log says why.";
                with_detail(StatusCode::INTERNAL_SERVER_ERROR, detail)
            }
        }
    }
}

fn with_detail(status: StatusCode, detail: &str) -> Response {
    (status, response::json(json!({ "detail": detail }))).into_response()
}

fn unauthorized(detail: &str) -> Response {
    ([(WWW_AUTHENTICATE, "Bearer")], with_detail(StatusCode::UNAUTHORIZED, detail)).into_response()
}

impl From<LaunchError> for ApiError {
    fn from(error: LaunchError) -> Self {
        Self::InvalidLaunch(error)
    }
}

impl From<anyhow::Error> for ApiError {
    fn from(error: anyhow::Error) -> Self {
        Self::Internal(error)
    }
}

impl From<io::Error> for ApiError {
    fn from(error: io::Error) -> Self {
        Self::Internal(error.into())
    }
}
