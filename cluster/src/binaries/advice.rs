//! What to do about a download that failed.

use anyhow::{Error, anyhow};

use super::download::DownloadSettings;
use super::source::Source;

/// Adds the next step to `error`, if it is a failure to fetch `source`.
pub fn with_advice(error: Error, source: &Source, settings: &DownloadSettings) -> Error {
    let text = format!("{error:#}");
    let variable = format!("{}_download_url", source.binary.variable_prefix());
    match advice(&text, &variable, settings.proxy_origin.as_deref()) {
        Some(advice) => anyhow!("{text}\nnext: {advice}"),
        None => error,
    }
}

fn advice(error: &str, url_variable: &str, proxy: Option<&str>) -> Option<String> {
    let curl_code = error
        .split_once("curl: (")
        .and_then(|(_, rest)| rest.split_once(')')?.0.parse::<u8>().ok());
    let is_missing = ["error: 404", "answers 404"].iter().any(|words| error.contains(words));
    Some(match (curl_code, proxy) {
        _ if is_missing => {
            format!("the server has no such file; correct {url_variable}, or the binary's version")
        }
        (Some(23), _) => {
            "the host cannot write the file, so its disk may be full; run `df -h` there".into()
        }
        (Some(60 | 77), _) => {
            "the host does not trust the server's certificate; add its CA to the host's trust store"
                .into()
        }
        (Some(_), Some(proxy)) => {
            format!("check the proxy in {proxy}, or add the server to no_proxy")
        }
        (Some(6 | 7 | 28), None) => format!(
            "let the host reach that server, or set {url_variable} to a mirror, https_proxy to a proxy, or \
             download_localhost: true to fetch from this machine"
        ),
        _ => return None,
    })
}
