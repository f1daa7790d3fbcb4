//! The parts of events that only playbooks have.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PlayDetails {
    /// The play's file and line.
    pub place: String,
    pub check: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StepDetails {
    /// Tells the run's tasks apart. A task has the same one in each batch.
    pub id: u64,
    pub module: String,
    pub check: bool,
    /// Under the free strategy, the one host that starts the task.
    pub host: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tags: Vec<String>,
    /// The folder of the task's role.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub role_path: Option<String>,
    /// The arguments as they were written. `None` unless the output shows them and `no_log` allows.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arguments: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Retry {
    pub host: String,
    pub task: String,
    pub retries_left: i64,
    pub delegate: Option<String>,
    pub delegate_address: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PlayResult {
    pub module: String,
    /// What `register` would keep; null if nobody asked to see it.
    pub result: serde_json::Value,
    /// The task exists to show its result, as `debug` does.
    pub show: bool,
    pub changed: bool,
    /// The host could not be reached, whether or not that is ignored.
    #[serde(default)]
    pub unreachable: bool,
    /// `no_log` hides the result.
    #[serde(default)]
    pub censored: bool,
    /// The names in the task's `notify`, if it changed something.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notified: Vec<String>,
    /// The task failed, and a `rescue` follows.
    pub rescued: bool,
    /// This result summarizes a loop whose items have already been reported.
    pub looped: bool,
    pub item: Option<String>,
    pub delegate: Option<String>,
    /// The delegate's `ansible_host`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub delegate_address: Option<String>,
    /// The id of the `async` job that the task waited for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub finished_job: Option<String>,
    /// The file or role that the task includes.
    pub included: Option<String>,
    /// For a failure, the task's location and its line of source.
    pub excerpt: Option<String>,
}
