//! Trying a download's URL in check mode, from where the download would happen.

use anyhow::{Context, Result, bail};
use muster_cluster_api::Version;
use muster_runner::Host;
use muster_tasks::Unreachable;
use muster_tasks::transfer::Request;

use super::advice::with_advice;
use super::download::DownloadSettings;
use super::download_cache::DownloadCache;
use super::source::{Download, Origin, Source};

/// Fails as [`super::install`] would if one of `sources` cannot be fetched. It writes nothing.
pub async fn check_urls(
    host: &Host,
    sources: &[Source],
    (download_cache, settings): (&DownloadCache, &DownloadSettings),
    kubernetes: Version,
) -> Result<()> {
    for source in sources {
        let Origin::Download(download) = &source.origin else { continue };
        let checked = match &settings.cache {
            Some(folder) => download_cache.check_url((source, download), folder, settings).await,
            None => check_from_host(host, download, settings).await,
        };
        match checked.with_context(|| format!("{} from {}", source.binary.name(), download.url)) {
            Ok(()) => {}
            Err(error) if source.binary.is_tool(kubernetes) && !error.is::<Unreachable>() => {
                host.warn(format!("it does without {}: {error:#}", source.binary.main_file()));
            }
            Err(error) => return Err(with_advice(error, source, settings)),
        }
    }
    Ok(())
}

async fn check_from_host(
    host: &Host,
    download: &Download,
    settings: &DownloadSettings,
) -> Result<()> {
    let request = Request::first_byte(&download.url).env(&settings.env);
    let request = if settings.verify_tls { request } else { request.flag("insecure") };
    match request.send(&host.target).await? {
        Some(response) if response.found_file() => {}
        Some(response) if response.is_name_unknown() && settings.gets_name_servers => {
            host.warn("its downloads cannot be tried before it has the inventory's name servers");
        }
        Some(response) => bail!("{}", response.error.unwrap_or_default()),
        None => host.warn(
            "its downloads and registries cannot be tried before it has curl and ca-certificates",
        ),
    }
    Ok(())
}
