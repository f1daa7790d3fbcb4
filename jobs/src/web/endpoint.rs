//! The axum handler behind every route. It reads the request, checks the caller's access, and calls
//! the route's function on a thread where that may block on the database or a log.

use std::sync::Arc;

use axum::extract::FromRequest;
use axum::handler::Handler;
use axum::response::{IntoResponse, Response};
use futures::future::BoxFuture;

use super::Web;
use super::access::require_right;
use super::error::ApiError;
use super::request::Request;
use super::response::RouteResult;
use crate::rights::Right;

/// A function pointer and not a generic, so that axum's code for a handler is compiled once and not
/// once for each route.
type RouteFunction = fn(&Web, &Request) -> RouteResult;

#[derive(Clone, Copy)]
pub struct Endpoint {
    /// What the caller must have, or `None` if no token is needed.
    right: Option<Right>,
    function: RouteFunction,
}

/// An endpoint that needs no token.
pub fn public(function: RouteFunction) -> Endpoint {
    Endpoint { right: None, function }
}

/// An endpoint for any token, even one that may only read the metrics.
pub fn metrics(function: RouteFunction) -> Endpoint {
    Endpoint { right: Some(Right::Metrics), function }
}

/// An endpoint for any token that may see jobs.
pub fn read(function: RouteFunction) -> Endpoint {
    Endpoint { right: Some(Right::Read), function }
}

pub fn approve(function: RouteFunction) -> Endpoint {
    Endpoint { right: Some(Right::Approve), function }
}

/// An endpoint for the tokens that may launch and cancel.
pub fn launch(function: RouteFunction) -> Endpoint {
    Endpoint { right: Some(Right::Launch), function }
}

impl Endpoint {
    fn respond(self, web: &Web, mut request: Request) -> RouteResult {
        if let Some(needed) = self.right {
            let identity = web.identify(&request)?;
            require_right(&identity, needed)?;
            request.set_identity(identity);
        }
        (self.function)(web, &request)
    }
}

impl Handler<(), Arc<Web>> for Endpoint {
    type Future = BoxFuture<'static, Response>;

    fn call(self, request: axum::extract::Request, web: Arc<Web>) -> Self::Future {
        // The query is left out, since a form may put a token there.
        let title = format!("{} {}", request.method(), request.uri().path());
        let respond = async move {
            let request = match Request::from_request(request, &web).await {
                Ok(request) => request,
                Err(error) => return error.into_response(),
            };
            tokio::task::spawn_blocking(move || self.respond(&web, request).into_response())
                .await
                .unwrap_or_else(|error| ApiError::Internal(error.into()).into_response())
        };
        Box::pin(async move {
            let response = respond.await;
            tracing::debug!("served {title}: {}", response.status());
            response
        })
    }
}
