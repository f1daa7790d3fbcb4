//! The muster commands that the server runs for itself, which are not stored in the history:
//! finding the host that made a callback, and reading the nodes' status.

use std::collections::HashMap;
use std::net::{IpAddr, ToSocketAddrs};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result};
use indexmap::{IndexMap, IndexSet};
use muster_values::lock;
use serde_json::{Value, json};

use super::process::Supervisor;
use super::{RegisteredJob, Server};
use crate::file::Command;
use crate::invocation::{credential_arguments, inventory_arguments};
use crate::now;
use crate::rights::Rights;

const QUERY_TIMEOUT: Duration = Duration::from_secs(180);
/// How long a node report is shown before it is fetched again.
const REPORT_MAX_AGE_MS: i64 = 60_000;

#[derive(Default)]
pub struct Queries {
    /// Held during a query of a job that uses git, because such queries share a checkout.
    checkout_lock: Mutex<()>,
    /// The node reports, by the id of the job whose inventory, limit and key they were taken with.
    reports: Mutex<HashMap<i64, Report>>,
}

#[derive(Default)]
struct Report {
    content: Value,
    fetched_at: Option<i64>,
    is_outdated: bool,
    is_fetching: bool,
}

impl Queries {
    pub(super) fn mark_outdated(&self) {
        lock(&self.reports).values_mut().for_each(|report| report.is_outdated = true);
    }
}

impl Server {
    /// Runs `command` on the job's inventory, and parses its output as JSON. Of the job's other
    /// flags, it passes those that the command accepts.
    fn query_muster(
        &self,
        RegisteredJob { id, job, .. }: &RegisteredJob,
        command: [&str; 2],
    ) -> Result<Value> {
        let _checkout_guard = job.git.as_ref().map(|_| lock(&self.queries.checkout_lock));
        let supervisor = Supervisor::new(Some(QUERY_TIMEOUT));
        let work_dir = self.prepare_work_dir(job, None, &format!("{id}-inquiry"), &supervisor)?;
        let mut args = [command.map(String::from).into(), inventory_arguments(job, None)].concat();
        let candidates = [
            credential_arguments(job, &|file| job.local_path(file).display().to_string()),
            job.args.clone(),
        ]
        .concat();
        let mut rest = &candidates[..];
        while !rest.is_empty() {
            let is_accepted = |flag: &&[String]| {
                rest[0].starts_with('-')
                    && (self.options.check_arguments)(&[&args[..], flag].concat()).is_ok()
            };
            let flag = [1, 2]
                .into_iter()
                .filter_map(|length| rest.get(..length))
                .find(is_accepted)
                .unwrap_or_default();
            args.extend_from_slice(flag);
            rest = &rest[flag.len().max(1)..];
        }
        let (mut command, _files) =
            self.muster_command(&work_dir, &args, &[Value::Object(job.extra_vars.clone())])?;
        let (status, output, stderr) =
            supervisor.capture(command.stdin(std::process::Stdio::null()))?;
        serde_json::from_slice(&output).ok().with_context(|| {
            if stderr.is_empty() {
                format!("muster ended with {status}")
            } else {
                stderr.trim().to_owned()
            }
        })
    }

    /// The job's hosts whose address in the inventory is `caller`. If there are none, the hosts
    /// whose names resolve to it.
    pub fn hosts_at(&self, registered: &RegisteredJob, caller: IpAddr) -> Result<Vec<String>> {
        let listing = self.query_muster(registered, ["inventory", "--list"])?;
        let groups = listing
            .as_object()
            .into_iter()
            .flatten()
            .filter_map(|(_, group)| group["hosts"].as_array());
        let names: IndexSet<_> = groups.flatten().filter_map(Value::as_str).collect();
        let hosts_where = |predicate: &dyn Fn(&str) -> bool| {
            let is_match = |name: &&&str| {
                let addresses = ["ansible_ssh_host", "ansible_host"]
                    .map(|key| &listing["_meta"]["hostvars"][**name][key]);
                let address = addresses
                    .iter()
                    .find_map(|value| value.as_str().or(value["__ansible_unsafe"].as_str()));
                predicate(address.unwrap_or(name))
            };
            names.iter().filter(is_match).map(|name| (*name).to_owned()).collect::<Vec<_>>()
        };
        let direct = hosts_where(&|address| address.parse() == Ok(caller));
        let resolves_to_caller = |name: &str| {
            (name, 22)
                .to_socket_addrs()
                .is_ok_and(|mut found| found.any(|address| address.ip() == caller))
        };
        Ok(if direct.is_empty() { hosts_where(&resolves_to_caller) } else { direct })
    }

    /// The latest `muster status` for the inventory of each cluster job that `rights` cover. A stale
    /// report is refreshed in the background, and a later call returns the new one.
    pub fn node_reports(self: &Arc<Self>, rights: &Rights) -> Vec<Value> {
        let catalogue = self.catalogue();
        let mut inventories = IndexMap::new();
        let mut jobs: Vec<_> = catalogue
            .jobs
            .iter()
            .filter(|registered| !matches!(registered.job.command, Command::Play | Command::Spread))
            .filter(|registered| rights.covers(&registered.job.name))
            .collect();
        jobs.sort_by_key(|registered| registered.job.limit.is_some());
        for registered in jobs {
            inventories.entry(registered.job.inventory_keys()).or_insert(registered.clone());
        }
        let mut reports = lock(&self.queries.reports);
        reports.retain(|id, _| catalogue.by_id(*id).is_some());
        let describe = |registered: Arc<RegisteredJob>| {
            let report = reports.entry(registered.id).or_default();
            let name = registered.job.inventory.join(" ");
            let age = report.fetched_at.map_or(i64::MAX, |fetched_at| now() - fetched_at);
            let max_age =
                if report.is_outdated { REPORT_MAX_AGE_MS / 12 } else { REPORT_MAX_AGE_MS };
            if !report.is_fetching && age > max_age {
                let server = self.clone();
                let fetch = move || {
                    let content = server
                        .query_muster(&registered, ["status", "--json"])
                        .unwrap_or_else(|error| json!({ "error": format!("{error:#}") }));
                    lock(&server.queries.reports).insert(
                        registered.id,
                        Report { content, fetched_at: Some(now()), ..Report::default() },
                    );
                };
                report.is_fetching = std::thread::Builder::new().spawn(fetch).is_ok();
            }
            json!({
                "inventory": name,
                "taken": report.fetched_at,
                "is_being_taken": report.is_fetching,
                "report": report.content,
            })
        };
        inventories.into_values().map(describe).collect()
    }
}
