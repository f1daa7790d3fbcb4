//! `muster mirror`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use muster_cluster::{MirrorOptions, mirror};
use url::Url;

use crate::args::session::{SessionArgs, SessionSpec};
use crate::output;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("action").required(true).args(["list", "output"]))]
pub struct Args {
    /// List the files, images and packages with their checksums, and make no copy
    #[arg(long)]
    list: bool,
    /// Copy them into this folder, with the variables that point at it
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
    /// The URL at which the workers will reach the copy
    #[arg(long, value_name = "URL", value_parser = base_url)]
    url: Option<Url>,
    #[command(flatten)]
    session: SessionArgs,
}

fn base_url(text: &str) -> Result<Url> {
    let is_web = |url: &Url| matches!(url.scheme(), "http" | "https");
    let is_root =
        |url: &Url| url.path() == "/" && url.query().is_none() && url.password().is_none();
    let url = Url::parse(text).ok().filter(|url| is_web(url) && is_root(url));
    url.context("it must be a URL with no path and no password, such as http://mirror.example:8080")
}

pub fn run(args: Args) -> Result<ExitCode> {
    let options = MirrorOptions { output: args.output, url: args.url };
    let spec = SessionSpec {
        command: "mirror",
        sink: args.list.then_some(output::print_for_redirection),
        ..SessionSpec::default()
    };
    args.session.run_session(spec, async move |session| mirror(session, &options).await)
}
