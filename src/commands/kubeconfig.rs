//! `muster kubeconfig`.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use muster_cluster::{Kubeconfig, KubeconfigOptions, make_kubeconfig};
use muster_events::Kind;
use muster_inventory::duration;
use nix::unistd::{User, getuid};
use tempfile::NamedTempFile;
use url::Url;

use crate::args::session::{SessionArgs, SessionSpec};
use crate::output;

/// The first line of the file, by which a later run knows that it may replace it.
const HEADER: &str = "# Made by muster kubeconfig.";

#[derive(clap::Args)]
pub struct Args {
    /// Write the kubeconfig to this file, with mode 0600, and do not print it
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// How long it is valid: from 10m to 30d
    #[arg(long, value_name = "TIME", default_value = "8h", value_parser = lifetime)]
    ttl: Duration,
    /// The holder's name in the cluster and its audit log [default: muster: and your login name]
    #[arg(long, value_name = "NAME")]
    name: Option<String>,
    /// The URL at which the holder reaches the API server [default: the cluster's endpoint]
    #[arg(long, value_name = "URL", value_parser = server)]
    server: Option<Url>,
    #[command(flatten)]
    session: SessionArgs,
}

fn lifetime(text: &str) -> Result<Duration> {
    // Kubernetes signs for no less than ten minutes.
    let allowed = Duration::from_mins(10)..=Duration::from_hours(30 * 24);
    let lifetime = duration(text)?;
    ensure!(
        allowed.contains(&lifetime),
        "it must be from 10m to 30d, since a certificate cannot be revoked"
    );
    Ok(lifetime)
}

fn server(text: &str) -> Result<Url> {
    let url = Url::parse(text).ok().filter(|url| url.scheme() == "https");
    url.context("it must be a URL such as https://api.example.com:6443")
}

pub fn run(args: Args) -> Result<ExitCode> {
    let user = args.name.unwrap_or_else(default_name);
    ensure!(
        !user.is_empty() && !user.starts_with("system:"),
        "--name must not be empty, or begin with system:"
    );
    // A link is followed, so that the file behind it is replaced and the link stays.
    let path = args.output.map(|path| path.canonicalize().unwrap_or(path));
    path.as_deref().map(check_replaceable).transpose()?;

    let options = KubeconfigOptions { user, lifetime: args.ttl, server: args.server };
    let spec = SessionSpec {
        command: "kubeconfig",
        sink: Some(output::print_for_redirection),
        ..SessionSpec::default()
    };
    args.session.run_session(spec, async move |session| {
        let Some(Kubeconfig { text, expires }) = make_kubeconfig(session, &options).await? else {
            return Ok(());
        };
        let text = format!("{HEADER} It expires at {expires}.\n{text}");
        if let Some(path) = &path {
            write_private(path, &text)
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        let kubeconfig = path.is_none().then_some(text);
        let path = path.map(|path| path.display().to_string());
        session.run.emit(Kind::KubeconfigMade { kubeconfig, path, user: options.user, expires });
        Ok(())
    })
}

fn default_name() -> String {
    let user = User::from_uid(getuid()).ok().flatten();
    format!("muster:{}", user.map_or_else(|| getuid().to_string(), |user| user.name))
}

/// Refuses a file that holds anything but an earlier result, such as the operator's other clusters.
fn check_replaceable(path: &Path) -> Result<()> {
    if !path.exists() {
        return Ok(());
    }
    let name = path.display();
    ensure!(path.is_file(), "--output: {name} is not a regular file");
    let present = std::fs::read(path).with_context(|| format!("cannot read {name}"))?;
    ensure!(
        present.is_empty() || present.starts_with(HEADER.as_bytes()),
        "--output: {name} exists, and is not as muster made it; name another file, or delete that one"
    );
    Ok(())
}

fn write_private(path: &Path, text: &str) -> Result<()> {
    let folder = path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
    // A temporary file has mode 0600 from the start.
    let mut file = NamedTempFile::new_in(folder)?;
    file.write_all(text.as_bytes())?;
    file.persist(path)?;
    Ok(())
}
