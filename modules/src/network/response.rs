//! A server's reply.

use encoding_rs::Encoding;
use muster_inventory::text_from;

#[derive(Default)]
pub(super) struct Response {
    /// -1 if nothing answered.
    pub status: i64,
    pub reason: String,
    /// With lower-case names.
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
    pub url: String,
    /// Those that redirects set too.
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
        self.headers.iter().find(|(own, _)| own == name).map(|(_, value)| value.as_str())
    }

    /// In Ansible's words, which playbooks test.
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
        let (_, value) = pairs.find(|(own, _)| own.trim().eq_ignore_ascii_case(name))?;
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

/// The last part of a path that a server chose, as a name in a folder.
pub(super) fn file_name(path: &str) -> &str {
    let name = path.rsplit('/').next().filter(|name| !["", ".", ".."].contains(name));
    name.unwrap_or("index.html")
}
