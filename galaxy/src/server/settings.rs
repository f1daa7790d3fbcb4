//! The servers that the flags and `ansible.cfg` name.

use std::sync::OnceLock;

use anyhow::{Context, Result, ensure};
use muster_inventory::{Config, parse_yaml_map, read_text};
use url::Url;

use super::{Login, Server};
use crate::Options;
use crate::http::Http;

const PUBLIC_SERVER: &str = "https://galaxy.ansible.com/api/";
const DEFAULT_TIMEOUT_SECONDS: u64 = 60;

impl Server {
    /// The servers to search, in order. There is at least one.
    pub fn configured(config: &Config, options: &Options) -> Result<Vec<Self>> {
        if let Some(chosen) = &options.server {
            return Ok(vec![Self::chosen(chosen, options.token.clone(), config, options)?]);
        }
        let names = server_list(config);
        if names.is_empty() {
            return Ok(vec![Self::default_server(config, options)?]);
        }
        names.iter().map(|name| Self::listed(name, config, options)).collect()
    }

    /// The server with that name in `server_list`, or else the one at that URL.
    pub fn chosen(
        name_or_url: &str,
        token: Option<String>,
        config: &Config,
        options: &Options,
    ) -> Result<Self> {
        if server_list(config).iter().any(|name| name == name_or_url) {
            return Self::listed(name_or_url, config, options);
        }
        let login = token.map_or(Login::Anonymous, Login::Token);
        Self::new(name_or_url, name_or_url, login, Http::configured(config, options)?)
    }

    fn default_server(config: &Config, options: &Options) -> Result<Self> {
        let url = config.text("galaxy", "server", &["ANSIBLE_GALAXY_SERVER"]);
        let token_file = config.path("galaxy", "token_path", &["ANSIBLE_GALAXY_TOKEN_PATH"]);
        let token_file = token_file.unwrap_or_else(|| config.home().join("galaxy_token"));
        let mut token = options.token.clone();
        if token.is_none() && token_file.is_file() {
            let stored = parse_yaml_map(&read_text(&token_file)?, "the token file").ok();
            let stored = stored.with_context(|| format!("{} is not YAML", token_file.display()))?;
            token = stored.get("token").and_then(|token| token.as_str()).map(String::from);
        }
        Self::chosen(url.as_deref().unwrap_or(PUBLIC_SERVER), token, config, options)
    }

    fn listed(name: &str, config: &Config, options: &Options) -> Result<Self> {
        let section = format!("galaxy_server.{name}");
        let variable = |key: &str| format!("ANSIBLE_GALAXY_SERVER_{name}_{key}").to_uppercase();
        let text = |key| config.text(&section, key, &[&variable(key)]).filter(|it| !it.is_empty());
        let url = text("url").with_context(|| format!("[{section}] in ansible.cfg has no url"))?;
        let login = match (text("username"), text("token"), text("auth_url")) {
            (Some(user), ..) => Login::Password { user, password: text("password") },
            (None, Some(token), None) => Login::Token(token),
            (None, token, Some(url)) => {
                let mut form = url::form_urlencoded::Serializer::new(String::new());
                let grant = if token.is_some() { "refresh_token" } else { "client_credentials" };
                form.append_pair("grant_type", grant);
                form.append_pair(
                    "client_id",
                    &text("client_id").unwrap_or("cloud-services".into()),
                );
                form.extend_pairs(token.map(|token| ("refresh_token", token)));
                form.extend_pairs(text("client_secret").map(|secret| ("client_secret", secret)));
                Login::SingleSignOn { url, form: form.finish(), access_token: OnceLock::new() }
            }
            (None, None, None) => Login::Anonymous,
        };
        let verifies = config.flag(&section, "validate_certs", &[&variable("validate_certs")])?;
        let timeout = config.number(&section, "timeout", &[&variable("timeout")])?;
        let http = Http::new(
            verifies.unwrap_or(verifies_tls(config, options)?),
            timeout.unwrap_or(timeout_seconds(config, options)?),
        );
        Self::new(name, &url, login, http)
    }

    fn new(name: &str, url: &str, login: Login, http: Http) -> Result<Self> {
        ensure!(
            url.starts_with("https://") || url.starts_with("http://"),
            "the Galaxy server `{url}` is neither an HTTP URL nor a name in server_list"
        );
        let url = Url::parse(&format!("{}/", url.trim_end_matches('/')))
            .with_context(|| format!("the Galaxy server `{url}`"))?;
        Ok(Self { name: name.into(), url, login, http, root: OnceLock::new() })
    }
}

impl Http {
    pub fn configured(config: &Config, options: &Options) -> Result<Self> {
        Ok(Self::new(verifies_tls(config, options)?, timeout_seconds(config, options)?))
    }
}

fn server_list(config: &Config) -> Vec<String> {
    let names = config.list("galaxy", "server_list", &["ANSIBLE_GALAXY_SERVER_LIST"]);
    names.into_iter().flatten().filter(|name| !name.is_empty()).collect()
}

fn verifies_tls(config: &Config, options: &Options) -> Result<bool> {
    let ignores = config.flag("galaxy", "ignore_certs", &["ANSIBLE_GALAXY_IGNORE"])?;
    Ok(!options.ignore_certs && ignores != Some(true))
}

fn timeout_seconds(config: &Config, options: &Options) -> Result<u64> {
    let configured =
        config.number("galaxy", "server_timeout", &["ANSIBLE_GALAXY_SERVER_TIMEOUT"])?;
    Ok(options.timeout_seconds.or(configured).unwrap_or(DEFAULT_TIMEOUT_SECONDS))
}
