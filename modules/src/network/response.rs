//! A server's reply.

use encoding_rs::Encoding;
use muster_inventory::text_from;

#[derive(Default)]
pub(super) struct Response {
    /// The HTTP status, or -1 if no server answered.
    pub status: i64,
    pub reason: String,
    /// The headers, with their names in lower case.
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
    pub url: String,
    /// The cookies, including those that redirects set.
    pub cookies: Vec<(String, String)>,
}

impl Response {
    pub fn none(reason: impl Into<String>) -> Self {
        Self { status: -1, reason: reason.into(), ..Self::default() }
    }

    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    /// The result's `msg`, worded as in Ansible because playbooks test it.
    pub fn message(&self) -> String {
        match self.status {
            -1 => format!("Request failed: <urlopen error {}>", self.reason),
            200..300 => {
                format!("OK ({} bytes)", self.header("content-length").unwrap_or("unknown"))
            }
            status => format!("HTTP Error {status}: {}", self.reason),
        }
    }

    /// A parameter of a header, such as `charset`.
    pub fn parameter(&self, header: &str, name: &str) -> Option<&str> {
        let mut is_quoted = false;
        let ends_parameter = move |c: char| {
            is_quoted ^= c == '"';
            c == ';' && !is_quoted
        };
        let mut pairs =
            self.header(header)?.split(ends_parameter).filter_map(|part| part.split_once('='));
        let (_, value) = pairs.find(|(key, _)| key.trim().eq_ignore_ascii_case(name))?;
        Some(value.trim().trim_matches('"'))
    }

    /// The body, in the charset that the server declares.
    pub fn text(&self) -> String {
        let declared = self.parameter("content-type", "charset").unwrap_or("utf-8");
        let label = declared.split(',').next().unwrap_or_default().to_lowercase();
        match (label.as_str(), Encoding::for_label(label.as_bytes())) {
            // Browsers, and so the library, read these two as Windows-1252.
            ("iso-8859-1" | "latin1" | "latin-1", _) => {
                self.body.iter().copied().map(char::from).collect()
            }
            ("ascii" | "us-ascii", _) | (_, None) => text_from(&self.body),
            (_, Some(encoding)) if encoding == encoding_rs::UTF_8 => text_from(&self.body),
            (_, Some(encoding)) => encoding.decode(&self.body).0.into_owned(),
        }
    }

    /// The path of the URL that answered.
    pub fn path(&self) -> String {
        url::Url::parse(&self.url).map(|url| url.path().to_owned()).unwrap_or_default()
    }
}

/// A safe file name from a path that a server chose: its last part, or `index.html`.
pub(super) fn file_name(path: &str) -> &str {
    let name = path.rsplit('/').next().filter(|name| !["", ".", ".."].contains(name));
    name.unwrap_or("index.html")
}
