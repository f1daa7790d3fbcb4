//! The file that declares the jobs.

mod changed_files;
mod check;
mod check_files;
mod check_questions;
mod definition;
mod mistake;
mod read;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use muster_values::paths::{REQUIREMENTS_VARIABLE, expand_path};
use muster_values::text::read_text;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value};

pub use self::definition::{differences, is_shortened};
pub use self::read::NamedFiles;
use crate::schedule::Schedule;
use crate::survey::Question;

/// How long a request for approval stays open, unless its job says otherwise.
pub const DEFAULT_APPROVAL_TIME: Duration = Duration::from_secs(24 * 3600);

/// Checks whether muster's command line would accept these arguments.
pub type ArgumentCheck = fn(&[String]) -> Result<()>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct JobsFile {
    #[serde(default = "default_number::<1>")]
    version: usize,
    pub(crate) jobs: Vec<Job>,
    timezone: Option<String>,
    #[serde(default)]
    pub(crate) retention: Retention,
    #[serde(default = "default_number::<8>")]
    pub(crate) max_running: usize,
    #[serde(default)]
    pub(crate) kubernetes: Kubernetes,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Retention {
    pub days: u32,
    /// How many runs of each job are kept.
    pub runs: Option<u32>,
}

impl Default for Retention {
    fn default() -> Self {
        Self { days: 90, runs: None }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Kubernetes {
    pub image: Option<String>,
    pub namespace: Option<String>,
    /// The source of the volume that holds the jobs' files.
    pub files: Option<Map<String, Value>>,
    pub secret: Option<String>,
    /// Extra fields for the pod's spec.
    pub pod: Map<String, Value>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Command {
    Scale,
    Play,
    Reconcile,
    Status,
    #[serde(rename = "certs renew")]
    CertsRenew,
    Spread,
    Upgrade,
    Maintain,
    Backup,
}

impl Command {
    pub fn name(self) -> &'static str {
        match self {
            Self::Scale => "scale",
            Self::Play => "play",
            Self::Reconcile => "reconcile",
            Self::Status => "status",
            Self::CertsRenew => "certs renew",
            Self::Spread => "spread",
            Self::Upgrade => "upgrade",
            Self::Maintain => "maintain",
            Self::Backup => "backup",
        }
    }

    /// Whether it works on the whole cluster, or on whole pools, and so has no limit.
    pub fn takes_no_limit(self) -> bool {
        matches!(self, Self::Reconcile | Self::Spread | Self::Backup)
    }

    /// Whether it drains nodes in turn, and asks first unless it is given `--yes`.
    pub fn is_rolling(self) -> bool {
        matches!(self, Self::Upgrade | Self::Maintain)
    }
}

/// A job does not derive `Debug`, because it may hold a secret such as `host_config_key`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Job {
    pub name: String,
    #[serde(default)]
    pub description: String,
    pub command: Command,
    #[serde(default, deserialize_with = "one_or_more")]
    pub inventory: Vec<String>,
    pub playbook: Option<String>,
    /// The pattern of `maintain`.
    pub hosts: Option<String>,
    pub pools: Option<String>,
    pub backup: Option<Backup>,
    pub limit: Option<String>,
    /// serde skips this value. `resolve` fills it in from a second parse that follows Ansible's
    /// YAML rules.
    #[serde(default, deserialize_with = "ignore_value")]
    pub extra_vars: Map<String, Value>,
    #[serde(default)]
    pub args: Vec<String>,
    #[serde(default)]
    pub check: bool,
    diff: Option<bool>,
    #[serde(default)]
    pub ask: Ask,
    #[serde(default)]
    pub survey: Vec<Question>,
    #[serde(default, deserialize_with = "approval_rule")]
    pub approval: Option<ApprovalRule>,

    #[serde(alias = "private_key")]
    pub ssh_key: Option<String>,
    pub vault_password_file: Option<String>,
    pub become_password_file: Option<String>,
    pub git: Option<Git>,

    #[serde(rename = "schedule")]
    schedule_text: Option<String>,
    timezone: Option<String>,
    #[serde(default, deserialize_with = "optional_duration")]
    pub timeout: Option<Duration>,
    #[serde(default)]
    pub overlap: Overlap,
    pub on_success: Option<String>,
    pub on_failure: Option<String>,
    pub webhook: Option<Webhook>,
    host_config_key: Option<String>,
    host_config_key_file: Option<String>,
    pub shards: Option<u16>,

    #[serde(skip)]
    pub schedule: Option<Schedule>,
    /// The folder that contains the jobs file.
    #[serde(skip)]
    pub folder: PathBuf,
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ApprovalRule {
    #[serde(deserialize_with = "positive_duration")]
    pub expires: Duration,
}

impl Default for ApprovalRule {
    fn default() -> Self {
        Self { expires: DEFAULT_APPROVAL_TIME }
    }
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields, expecting = "a map with folder and recipients")]
pub struct Backup {
    /// It is on the server, and never in the job's repository, whose checkouts are deleted.
    pub folder: String,
    #[serde(deserialize_with = "one_or_more")]
    pub recipients: Vec<String>,
    pub keep: Option<u32>,
}

/// What a launch may override.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Ask {
    pub limit: bool,
    pub tags: bool,
    pub verbosity: bool,
    pub extra_vars: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Git {
    pub url: String,
    #[serde(rename = "ref")]
    pub reference: Option<String>,
    ssh_key: Option<String>,
    known_hosts: Option<String>,
    requirements: Option<bool>,
}

impl Git {
    /// The arguments that `checkout.sh` takes after the URL. `commit` stands for the ref, and
    /// `muster` is the path of that program.
    pub fn arguments(
        &self,
        commit: Option<&str>,
        locate: impl Fn(&str) -> String,
        muster: &str,
    ) -> [String; 4] {
        let [key, known_hosts] = [&self.ssh_key, &self.known_hosts]
            .map(|file| file.as_deref().map(&locate).unwrap_or_default());
        let installer = if self.requirements == Some(false) { "" } else { muster };
        let reference = commit.or(self.reference.as_deref()).unwrap_or("HEAD");
        [reference.into(), key, known_hosts, installer.into()]
    }

    /// The variable that tells muster where a checkout's roles and collections are installed. They
    /// are under `.git`, which the cleaning of a checkout leaves alone.
    pub fn requirements_variable(&self, checkout: &Path) -> Option<(&'static str, PathBuf)> {
        let folder = checkout.join(".git/muster-requirements");
        (self.requirements != Some(false)).then_some((REQUIREMENTS_VARIABLE, folder))
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Overlap {
    #[default]
    Queue,
    Skip,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a map with url or url_file")]
pub struct Webhook {
    url: Option<String>,
    url_file: Option<String>,
    #[serde(default = "default_webhook_events")]
    pub on: Vec<WebhookEvent>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum WebhookEvent {
    Failure,
    Change,
    Recovery,
    Approval,
}

impl JobsFile {
    pub fn job_count(&self) -> usize {
        self.jobs.len()
    }
}

impl Job {
    /// Whether runs log diffs. A playbook may edit any file, so a job with one logs them only if it
    /// sets `diff`.
    pub fn shows_diffs(&self) -> bool {
        self.diff.unwrap_or(self.playbook.is_none())
    }

    /// The path of a file that is always on the server and never in the job's repository.
    pub fn local_path(&self, name: &str) -> PathBuf {
        self.folder.join(expand_path(name))
    }

    /// The job's credential files, each with the flag that passes it to muster.
    pub fn credentials(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let all = [
            ("--private-key", &self.ssh_key),
            ("--vault-password-file", &self.vault_password_file),
            ("--become-password-file", &self.become_password_file),
        ];
        all.into_iter().filter_map(|(flag, file)| Some((flag, file.as_deref()?)))
    }

    /// The job's credential files, and the SSH files that are needed to fetch its repository.
    pub fn secret_files(&self) -> impl Iterator<Item = &str> {
        let git_files = self.git.iter().flat_map(|git| git.ssh_key.iter().chain(&git.known_hosts));
        self.credentials().map(|(_, file)| file).chain(git_files.map(String::as_str))
    }

    fn secret(&self, inline: Option<&String>, file: Option<&String>) -> Result<Option<String>> {
        let from_file = file.map(|file| read_text(&self.local_path(file))).transpose()?;
        Ok(from_file.or(inline.cloned()).map(|text| text.trim().to_owned()))
    }

    pub fn takes_callbacks(&self) -> bool {
        self.host_config_key.is_some() || self.host_config_key_file.is_some()
    }

    pub fn callback_key(&self) -> Result<Option<String>> {
        Ok(self
            .secret(self.host_config_key.as_ref(), self.host_config_key_file.as_ref())?
            .filter(|key| !key.is_empty()))
    }

    pub fn webhook_url(&self) -> Result<Option<url::Url>> {
        let Some(hook) = &self.webhook else { return Ok(None) };
        let url = self
            .secret(hook.url.as_ref(), hook.url_file.as_ref())?
            .and_then(|text| url::Url::parse(&text).ok());
        url.filter(|url| matches!(url.scheme(), "http" | "https"))
            .map(Some)
            .context("its webhook has no http or https URL")
    }

    /// Paths that identify the job's inventories. Two jobs work on the same hosts if a path of one
    /// is a prefix of a path of the other.
    pub fn inventory_keys(&self) -> Vec<PathBuf> {
        let key = |source: &String| match &self.git {
            Some(git) => {
                Path::new(git.url.trim_end_matches('/').trim_end_matches(".git")).join(source)
            }
            None => self.folder.join(source).canonicalize().unwrap_or_else(|_| source.into()),
        };
        self.inventory.iter().map(key).collect()
    }
}

fn one_or_more<'d, D: Deserializer<'d>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "the inventory must be a path or a list of paths")]
    enum Sources {
        One(String),
        More(Vec<String>),
    }
    Ok(match Sources::deserialize(deserializer)? {
        Sources::One(source) => vec![source],
        Sources::More(sources) => sources,
    })
}

fn ignore_value<'d, D: Deserializer<'d>, T: Default>(deserializer: D) -> Result<T, D::Error> {
    serde::de::IgnoredAny::deserialize(deserializer).map(|_| T::default())
}

fn optional_duration<'d, D: Deserializer<'d>>(
    deserializer: D,
) -> Result<Option<Duration>, D::Error> {
    let duration = muster_values::duration(&String::deserialize(deserializer)?)
        .map_err(serde::de::Error::custom)?;
    Ok(Some(duration).filter(|duration| !duration.is_zero()))
}

fn positive_duration<'d, D: Deserializer<'d>>(deserializer: D) -> Result<Duration, D::Error> {
    optional_duration(deserializer)?.ok_or_else(|| serde::de::Error::custom("it must be above 0"))
}

/// Reads `true`, `false`, or a rule. A key with no value is an error, since it may be cut short.
fn approval_rule<'d, D: Deserializer<'d>>(
    deserializer: D,
) -> Result<Option<ApprovalRule>, D::Error> {
    struct Visitor;
    impl<'d> serde::de::Visitor<'d> for Visitor {
        type Value = Option<ApprovalRule>;

        fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("true, false, or a map with expires")
        }

        fn visit_bool<E>(self, is_needed: bool) -> Result<Self::Value, E> {
            Ok(is_needed.then(ApprovalRule::default))
        }

        fn visit_map<M: serde::de::MapAccess<'d>>(self, map: M) -> Result<Self::Value, M::Error> {
            ApprovalRule::deserialize(serde::de::value::MapAccessDeserializer::new(map)).map(Some)
        }
    }
    deserializer.deserialize_any(Visitor)
}

fn default_number<const N: usize>() -> usize {
    N
}

fn default_webhook_events() -> Vec<WebhookEvent> {
    vec![WebhookEvent::Failure, WebhookEvent::Recovery, WebhookEvent::Approval]
}
