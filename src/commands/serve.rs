//! `muster serve`.

use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use muster_jobs::{ArgumentCheck, JobsFile, NamedFiles, Options};

use super::{print, warn_all};

#[derive(Clone, clap::ValueEnum)]
enum Target {
    Kubernetes,
}

#[derive(clap::Args)]
pub struct Args {
    /// The file that declares the jobs; it is read again when it changes
    #[arg(long, value_name = "FILE", default_value = "jobs.yml")]
    jobs: PathBuf,
    /// The folder for the history, the logs and the tokens
    #[arg(long, value_name = "DIR", required_unless_present_any = ["render", "check"])]
    state: Option<PathBuf>,
    /// Where to listen
    #[arg(long, value_name = "ADDRESS:PORT", default_value = "127.0.0.1:8052")]
    listen: String,
    /// Where people reach the server, for the links in webhooks [default: the address of --listen]
    #[arg(long, value_name = "URL")]
    public_url: Option<String>,
    /// Serve HTTPS with this chain of certificates
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The key of --tls-cert
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Trust the X-Forwarded-For and X-Forwarded-Proto headers from this proxy; may be repeated
    #[arg(long, value_name = "ADDRESS")]
    trusted_proxy: Vec<IpAddr>,
    /// Print the jobs as Kubernetes CronJobs, and serve nothing
    #[arg(long, value_name = "TARGET")]
    render: Option<Target>,
    /// Check the jobs file and the files that it names, and serve nothing
    #[arg(long, conflicts_with = "render")]
    check: bool,
    /// With --check, do not look for keys and password files, which only the server may have
    #[arg(long, requires = "check")]
    without_secrets: bool,
}

pub fn run(args: Args, check_arguments: ArgumentCheck) -> Result<ExitCode> {
    let Args {
        jobs,
        state,
        listen,
        public_url,
        tls_cert,
        tls_key,
        trusted_proxy: trusted_proxies,
        render,
        check,
        without_secrets,
    } = args;
    match render {
        None if check => {
            let files = if without_secrets { NamedFiles::Project } else { NamedFiles::All };
            let count = JobsFile::read(&jobs, check_arguments, files)?.job_count();
            let noun = if count == 1 { "job" } else { "jobs" };
            print(format!("{} is valid: {count} {noun}\n", jobs.display()).as_bytes())?;
        }
        Some(Target::Kubernetes) => render_cron_jobs(&jobs, check_arguments)?,
        None => {
            let state = state.context("--state is needed")?;
            muster_jobs::serve(Options {
                jobs,
                state,
                listen,
                public_url,
                tls: tls_cert.zip(tls_key),
                trusted_proxies,
                check_arguments,
            })?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn render_cron_jobs(jobs: &Path, check_arguments: ArgumentCheck) -> Result<()> {
    let file = JobsFile::read(jobs, check_arguments, NamedFiles::None)?;
    let (objects, warnings) = muster_jobs::cron_jobs(&file)?;
    warn_all(warnings);
    objects.iter().try_for_each(|object| {
        print(format!("---\n{}", muster_cluster_api::yaml::write(object)?).as_bytes())
    })
}
