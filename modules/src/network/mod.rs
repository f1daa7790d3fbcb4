//! Modules that reach beyond the host.

mod client;
mod controller;
mod cookies;
mod curl;
mod get_url;
mod git;
mod http;
mod multipart;
mod options;
mod response;
mod synchronize;
mod tunnel;
mod uri;
mod wait_for;

pub use controller::fetch_on_controller;
pub(crate) use http::{download, read_url};
pub(crate) use options::HttpOptions;

use crate::Spec;

pub(crate) const MODULES: &[&Spec] =
    &[&get_url::GET_URL, &uri::URI, &git::GIT, &synchronize::SYNCHRONIZE, &wait_for::WAIT_FOR];

#[cfg(fuzzing)]
pub(crate) fn fuzz(line: &str) {
    let Ok(url) = url::Url::parse("https://a.example.org/b/c") else { return };
    let mut jar = cookies::Jar::default();
    jar.store(&url, line);
    let headers = vec![("content-type".into(), line.into())];
    let response = response::Response { headers, body: line.into(), ..Default::default() };
    std::hint::black_box((jar.header(&url), response.text()));
}
