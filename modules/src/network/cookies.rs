//! The cookies that servers set during one request and its redirects.

use jiff::Timestamp;
use url::{Host, Url};

#[derive(Default)]
pub(super) struct Jar(Vec<Cookie>);

struct Cookie {
    name: String,
    value: String,
    domain: String,
    /// Whether hosts under `domain` get it too.
    is_for_subdomains: bool,
    path: String,
    is_secure: bool,
}

impl Jar {
    /// Stores the cookie of a `Set-Cookie` header in the reply to `url`.
    pub fn store(&mut self, url: &Url, header: &str) {
        let mut parts = header.split(';').map(|part| {
            let (name, value) = part.split_once('=').unwrap_or((part, ""));
            (name.trim(), value.trim())
        });
        let Some((name, value)) = parts.next().filter(|(name, _)| !name.is_empty()) else { return };
        let attributes: Vec<_> = parts.collect();
        let attribute = |wanted: &str| {
            let found = attributes.iter().find(|(name, _)| name.eq_ignore_ascii_case(wanted));
            found.map(|(_, value)| *value)
        };
        let host = url.host_str().unwrap_or_default();
        let domain =
            attribute("domain").map(|domain| domain.trim_start_matches('.').to_lowercase());
        let may_set =
            |domain: &String| domain == host || domain.contains('.') && is_under(url, domain);
        if !domain.iter().all(may_set) {
            return;
        }
        let folder = url.path().rsplit_once('/').map_or("", |(folder, _)| folder);
        let path = attribute("path").filter(|path| path.starts_with('/')).unwrap_or(folder);
        let cookie = Cookie {
            name: name.into(),
            value: value.into(),
            is_for_subdomains: domain.is_some(),
            domain: domain.unwrap_or_else(|| host.into()),
            path: path.trim_end_matches('/').into(),
            is_secure: attribute("secure").is_some(),
        };
        self.0.retain(|old| {
            old.name != cookie.name || old.domain != cookie.domain || old.path != cookie.path
        });
        let has_expired = match attribute("max-age") {
            Some(seconds) => seconds.parse::<i64>().is_ok_and(|seconds| seconds <= 0),
            None => attribute("expires").is_some_and(is_past),
        };
        if !has_expired {
            self.0.push(cookie);
        }
    }

    /// The value of the `Cookie` header for `url`.
    pub fn header(&self, url: &Url) -> Option<String> {
        let matching = self.0.iter().filter(|cookie| cookie.is_for(url));
        let pairs: Vec<_> =
            matching.map(|cookie| format!("{}={}", cookie.name, cookie.value)).collect();
        (!pairs.is_empty()).then(|| pairs.join("; "))
    }

    pub fn into_pairs(self) -> Vec<(String, String)> {
        self.0.into_iter().map(|cookie| (cookie.name, cookie.value)).collect()
    }
}

impl Cookie {
    fn is_for(&self, url: &Url) -> bool {
        let matches_host = url.host_str() == Some(self.domain.as_str())
            || self.is_for_subdomains && is_under(url, &self.domain);
        let rest = url.path().strip_prefix(&self.path);
        let matches_path = rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'));
        matches_host && matches_path && (!self.is_secure || url.scheme() == "https")
    }
}

fn is_under(url: &Url, domain: &str) -> bool {
    matches!(url.host(), Some(Host::Domain(name)) if name.ends_with(&format!(".{domain}")))
}

/// Whether an `Expires` date has passed. Old servers write dates with dashes, as in `01-Jan-1970`.
fn is_past(date: &str) -> bool {
    let time = jiff::fmt::rfc2822::parse(&date.replace('-', " "));
    time.is_ok_and(|time| time.timestamp() < Timestamp::now())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cookie_goes_only_where_its_server_may_send_it() {
        let url = |text| Url::parse(text).unwrap();
        let mut jar = Jar::default();
        for header in [
            "own=1",
            "wide=2; Domain=.example.org; Path=/",
            "safe=3; Secure; Path=/",
            "foreign=4; Domain=example.com; Path=/",
            "top=5; Domain=org; Path=/",
            "gone=6",
            "gone=; Expires=Thu, 01-Jan-1970 00:00:01 GMT",
        ] {
            jar.store(&url("https://a.example.org/app/login"), header);
        }
        for (target, expected) in [
            ("https://a.example.org/app/page", Some("own=1; wide=2; safe=3")),
            ("http://a.example.org/application", Some("wide=2")),
            ("https://b.example.org/app/page", Some("wide=2")),
            ("https://example.com/", None),
            ("https://badexample.org/", None),
        ] {
            assert_eq!(jar.header(&url(target)).as_deref(), expected, "{target}");
        }
    }
}
