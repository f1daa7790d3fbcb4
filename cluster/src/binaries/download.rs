//! Downloading on the controller, with the inventory's proxies and retries.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use muster_cluster_node::settings::{Proxy, Read};
use muster_inventory::HostVars;
use muster_tasks::transfer::Progress;

/// How downloads are made.
pub struct DownloadSettings {
    /// The cache folder on the controller. `Some` only with `download_localhost`.
    pub cache: Option<PathBuf>,
    pub env: Vec<(String, String)>,
    /// The proxy's variables and where they are set, if there is a proxy.
    pub proxy_origin: Option<String>,
    /// Whether the host may get other name servers before it downloads.
    pub gets_name_servers: bool,
    pub verify_tls: bool,
    pub tries: u32,
}

impl DownloadSettings {
    pub fn read(vars: &HostVars, proxy: &Proxy) -> Result<Self> {
        let cache = vars
            .or_default::<bool>("download_localhost")?
            .then(|| cache_folder(vars))
            .transpose()?;
        Ok(Self {
            cache,
            env: proxy.env(),
            proxy_origin: proxy.origin(vars),
            gets_name_servers: vars.has_name_servers(),
            verify_tls: vars.required("download_validate_certs")?,
            tries: vars.required("download_retries")?,
        })
    }

    /// With `secure`, a client for verified HTTPS alone.
    fn client(&self, secure: bool) -> Result<reqwest::Client> {
        self.build_client(secure, secure || self.verify_tls)
    }

    /// A client with these proxies, whatever `download_validate_certs` says.
    pub fn client_verifying(&self, verifies: bool) -> Result<reqwest::Client> {
        self.build_client(false, verifies)
    }

    fn build_client(&self, https_only: bool, verifies: bool) -> Result<reqwest::Client> {
        let setting = |name: &str| {
            self.env.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
        };
        let builder = || -> Result<_> {
            let mut builder = reqwest::Client::builder()
                .user_agent("muster")
                .connect_timeout(Duration::from_secs(8))
                .read_timeout(Duration::from_secs(30))
                .https_only(https_only)
                .tls_danger_accept_invalid_certs(!verifies);
            let proxies = [
                setting("http_proxy").map(reqwest::Proxy::http),
                setting("https_proxy").map(reqwest::Proxy::https),
            ];
            for proxy in proxies.into_iter().flatten() {
                builder = builder.proxy(
                    proxy?.no_proxy(setting("no_proxy").and_then(reqwest::NoProxy::from_string)),
                );
            }
            Ok(builder)
        };
        // A machine with no CA certificates at all can still use a plain HTTP mirror.
        builder()?.build().or_else(|_| Ok(builder()?.tls_certs_only([]).build()?))
    }
}

fn cache_folder(vars: &HostVars) -> Result<PathBuf> {
    let home = std::env::home_dir().unwrap_or_default();
    if let Some(configured) = vars.filled("download_cache_dir")? {
        return Ok(muster_inventory::expand_path(&configured));
    }
    let caches =
        std::env::var_os("XDG_CACHE_HOME").map_or_else(|| home.join(".cache"), PathBuf::from);
    Ok(caches.join("muster/downloads"))
}

/// The path that a `file` URL names. `None` for any other URL.
fn local_file(url: &str) -> Result<Option<PathBuf>> {
    let url = url::Url::parse(url).ok().filter(|url| url.scheme() == "file");
    let path = url.map(|url| url.to_file_path()).transpose();
    path.map_err(|()| anyhow!("it names no file of this machine"))
}

/// The server answered with a client error (4xx), so a retry would not help.
#[derive(Debug, thiserror::Error)]
#[error("the server answers {0}")]
struct ClientError(reqwest::StatusCode);

async fn get(client: &reqwest::Client, url: &str) -> Result<reqwest::Response> {
    let response =
        client.get(url).send().await.map_err(|error| anyhow!("{}", anyhow!(error).root_cause()))?;
    match response.status() {
        status if status.is_success() => Ok(response),
        status if status.is_client_error() => Err(ClientError(status).into()),
        status => bail!("the server answers {status}"),
    }
}

pub(super) async fn fetch_text(url: &str, download_settings: &DownloadSettings) -> Result<String> {
    let fetch = async {
        let mut response = get(&download_settings.client(true)?, url).await?;
        let mut text = Vec::new();
        while let Some(chunk) = response.chunk().await? {
            text.extend(chunk);
            ensure!(text.len() < 1 << 20, "it is too long for a list of checksums");
        }
        Ok(String::from_utf8_lossy(&text).into_owned())
    };
    fetch.await.with_context(|| format!("{url} cannot be fetched"))
}

/// Downloads `url` to `path`, which appears only whole.
pub async fn fetch_file(
    url: &str,
    path: &Path,
    download_settings: &DownloadSettings,
    progress: Progress<'_>,
) -> Result<()> {
    let mut tries_left = download_settings.tries;
    loop {
        tries_left = tries_left.saturating_sub(1);
        match fetch_file_once(url, path, download_settings, progress).await {
            Err(error) if tries_left > 0 && !error.is::<ClientError>() => {
                tokio::time::sleep(Duration::from_secs(1)).await
            }
            outcome => return outcome,
        }
    }
}

pub async fn save_body(
    mut response: reqwest::Response,
    file: &mut File,
    progress: Progress<'_>,
) -> Result<()> {
    let total = response.content_length();
    let mut bytes = 0;
    while let Some(chunk) = response.chunk().await.context("the download was cut short")? {
        file.write_all(&chunk).context("cannot write the download on this machine")?;
        bytes += chunk.len() as u64;
        progress(bytes, total);
    }
    Ok(())
}

async fn fetch_file_once(
    url: &str,
    path: &Path,
    download_settings: &DownloadSettings,
    progress: Progress<'_>,
) -> Result<()> {
    let folder = path.parent().context("the cache has no folder")?;
    let unwritable = || format!("cannot write to the cache {}", folder.display());
    std::fs::create_dir_all(folder).with_context(unwritable)?;
    let mut file = tempfile::NamedTempFile::new_in(folder).with_context(unwritable)?;
    if let Some(local) = local_file(url)? {
        tokio::fs::copy(local, file.path()).await?;
    } else {
        let response = get(&download_settings.client(false)?, url).await?;
        save_body(response, file.as_file_mut(), progress).await?;
    }
    file.persist(path).with_context(unwritable)?;
    Ok(())
}

/// Checks that `url` can be fetched, without fetching it.
pub(super) async fn try_url(url: &str, download_settings: &DownloadSettings) -> Result<()> {
    match local_file(url)? {
        Some(path) => drop(File::open(path)?),
        // The response is dropped before its body is read.
        None => drop(get(&download_settings.client(false)?, url).await?),
    }
    Ok(())
}
