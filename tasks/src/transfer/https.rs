//! Reading a small page through a host.

use anyhow::Result;

use crate::{Command, Script, Target};

/// What `url` holds, fetched by the host over verified HTTPS alone, redirects included.
pub async fn read_https(target: &Target, url: &str, env: &[(String, String)]) -> Result<String> {
    let script = "field page; curl -q -K - -gfsSL --proto =https --proto-redir =https \
                  -m 20 --max-filesize 1000000";
    let command = Command::from(Script::new(script).env(env)).stdin(curl_config(url));
    Ok(target.read(command).await?.text("page"))
}

/// A URL may hold a password, so curl reads it from standard input and not its command line.
pub(super) fn curl_config(url: &str) -> String {
    curl_option("url", url)
}

/// A line of curl's configuration file.
pub(super) fn curl_option(name: &str, value: &str) -> String {
    let value = value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
    format!("{name} = \"{value}\"")
}
