//! One small HTTP request from a host, to learn what the host can reach. It writes nothing there.

use anyhow::Result;

use super::https::{curl_config, curl_option};
use crate::{Command, Script, Target};

/// It is not `Debug`, because it may hold a password.
#[derive(Clone)]
pub struct Request {
    curl_config: String,
    env: Vec<(String, String)>,
}

pub struct Response {
    /// 0 if no server answered.
    pub status: u16,
    /// The body, or for a HEAD request the headers.
    pub content: String,
    /// curl's message, if it failed.
    pub error: Option<String>,
    exit_code: u8,
}

impl Request {
    pub fn get(url: &str) -> Self {
        Self { curl_config: curl_config(url), env: Vec::new() }
    }

    pub fn head(url: &str) -> Self {
        Self::get(url).flag("head")
    }

    /// Asks for a file's first byte. HEAD would not do, since a signed URL allows only GET.
    pub fn first_byte(url: &str) -> Self {
        let request = Self::get(url).flag("fail").option("range", "0-0");
        // A server that ignores the range would send the whole file. curl applies this limit to
        // redirects and error pages too, so it must leave room for those.
        request.option("max-filesize", "500000").option("output", "/dev/null")
    }

    /// Sets one of curl's long options.
    pub fn option(mut self, name: &'static str, value: &str) -> Self {
        self.curl_config += &format!("\n{}", curl_option(name, value));
        self
    }

    /// Sets one of curl's long options that take no value.
    pub fn flag(mut self, name: &'static str) -> Self {
        self.curl_config += &format!("\n{name}");
        self
    }

    pub fn env(self, env: &[(String, String)]) -> Self {
        Self { env: env.to_vec(), ..self }
    }

    /// Returns `None` if the host cannot try it, for want of curl or of the public CAs. A join installs both.
    pub async fn send(self, target: &Target) -> Result<Option<Response>> {
        let script = Script::new(include_str!("request.sh")).env(&self.env);
        let found = target.read(Command::from(script).stdin(self.curl_config + "\n")).await?;
        let exit_code = found.number("code").unwrap_or(u8::MAX);
        Ok((!found.has("no-curl")).then(|| Response {
            status: found.number("status").unwrap_or(0),
            content: found.text("content"),
            error: (exit_code != 0).then(|| found.text("error")),
            exit_code,
        }))
    }
}

impl Response {
    /// Whether a request for a file's first byte showed that the file can be had.
    pub fn found_file(&self) -> bool {
        /// A server that ignores the range offers the whole file, which curl then refuses.
        const TOO_LARGE: u8 = 63;
        self.exit_code == 0
            || self.exit_code == TOO_LARGE && self.status < 400
            || (200..300).contains(&self.status)
    }

    pub fn is_name_unknown(&self) -> bool {
        const CANNOT_RESOLVE_HOST: u8 = 6;
        self.exit_code == CANNOT_RESOLVE_HOST
    }

    /// The values of a header of the reply to a HEAD request.
    pub fn headers(&self, name: &str) -> impl Iterator<Item = &str> {
        let headers = self.content.lines().filter_map(|line| line.split_once(':'));
        headers
            .filter(move |(key, _)| key.eq_ignore_ascii_case(name))
            .map(|(_, value)| value.trim())
    }
}
