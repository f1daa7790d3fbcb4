//! What the server asks muster for itself, outside the history: who a caller is, and how the nodes are.

use std::collections::HashMap;
use std::net::{IpAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result};
use indexmap::{IndexMap, IndexSet};
use serde_json::{Value, json};

use super::process::Leash;
use super::{Enrolled, Server};
use crate::file::Command;
use crate::invocation::{credential_arguments, inventory_arguments};
use crate::{lock, now};

const PATIENCE: Duration = Duration::from_secs(180);
/// How long a report of the nodes is shown without asking again.
const FRESH_MS: i64 = 60_000;

#[derive(Default)]
pub struct Inquiries {
    /// They share a checkout.
    turn: Mutex<()>,
    /// By the inventory.
    reports: Mutex<HashMap<Vec<PathBuf>, Report>>,
}

#[derive(Default)]
struct Report {
    content: Value,
    taken: Option<i64>,
    is_outdated: bool,
    is_being_taken: bool,
}

impl Inquiries {
    pub(super) fn outdate(&self) {
        lock(&self.reports).values_mut().for_each(|report| report.is_outdated = true);
    }
}

impl Server {
    /// Runs `command` with the job's inventory, and with those of its other flags that the command has.
    fn inquire(&self, Enrolled { id, job, .. }: &Enrolled, command: [&str; 2]) -> Result<Value> {
        let _turn = job.git.as_ref().map(|_| lock(&self.inquiries.turn));
        let leash = Leash::new(Some(PATIENCE));
        let place = self.workplace(job, &format!("{id}-inquiry"), &leash)?;
        let mut words = [command.map(String::from).into(), inventory_arguments(job, None)].concat();
        let others = [
            credential_arguments(job, &|file| job.own_file(file).display().to_string()),
            job.args.clone(),
        ]
        .concat();
        let mut rest = &others[..];
        while !rest.is_empty() {
            let fits = |flag: &&[String]| {
                rest[0].starts_with('-')
                    && (self.options.check_arguments)(&[&words[..], flag].concat()).is_ok()
            };
            let flag = [1, 2]
                .into_iter()
                .filter_map(|length| rest.get(..length))
                .find(fits)
                .unwrap_or_default();
            words.extend_from_slice(flag);
            rest = &rest[flag.len().max(1)..];
        }
        let (mut command, _files) =
            self.muster(&place.folder, &words, &[Value::Object(job.extra_vars.clone())])?;
        let (status, output, errors) = leash.capture(command.stdin(std::process::Stdio::null()))?;
        serde_json::from_slice(&output).ok().with_context(|| {
            if errors.is_empty() {
                format!("muster ended with {status}")
            } else {
                errors.trim().to_owned()
            }
        })
    }

    /// The job's hosts that have that address; or if none is written so, those whose names lead to it.
    pub fn hosts_at(&self, enrolled: &Enrolled, caller: IpAddr) -> Result<Vec<String>> {
        let listing = self.inquire(enrolled, ["inventory", "--list"])?;
        let groups = listing
            .as_object()
            .into_iter()
            .flatten()
            .filter_map(|(_, group)| group["hosts"].as_array());
        let names: IndexSet<_> = groups.flatten().filter_map(Value::as_str).collect();
        let those = |fits: &dyn Fn(&str) -> bool| {
            let is_it = |name: &&&str| {
                let stated = ["ansible_ssh_host", "ansible_host"]
                    .map(|key| &listing["_meta"]["hostvars"][**name][key]);
                fits(
                    stated
                        .iter()
                        .find_map(|value| value.as_str().or(value["__ansible_unsafe"].as_str()))
                        .unwrap_or(name),
                )
            };
            names.iter().filter(is_it).map(|name| (*name).to_owned()).collect::<Vec<_>>()
        };
        let direct = those(&|address| address.parse() == Ok(caller));
        let leads_there = |name: &str| {
            (name, 22)
                .to_socket_addrs()
                .is_ok_and(|mut found| found.any(|address| address.ip() == caller))
        };
        Ok(if direct.is_empty() { those(&leads_there) } else { direct })
    }

    /// The last `muster status` of each cluster job's inventory. One that is old is taken anew, for a later call.
    pub fn node_reports(self: &Arc<Self>) -> Vec<Value> {
        let catalogue = self.catalogue();
        let mut inventories = IndexMap::new();
        let mut jobs: Vec<_> = catalogue
            .jobs
            .iter()
            .filter(|one| !matches!(one.job.command, Command::Play | Command::Spread))
            .collect();
        jobs.sort_by_key(|one| one.job.limit.is_some());
        for one in jobs {
            inventories.entry(one.job.inventory_keys()).or_insert(one.clone());
        }
        let mut reports = lock(&self.inquiries.reports);
        reports.retain(|key, _| inventories.contains_key(key));
        let describe = |(key, enrolled): (Vec<PathBuf>, Arc<Enrolled>)| {
            let report = reports.entry(key.clone()).or_default();
            let name = enrolled.job.inventory.join(" ");
            let age = report.taken.map_or(i64::MAX, |taken| now() - taken);
            if !report.is_being_taken
                && age > if report.is_outdated { FRESH_MS / 12 } else { FRESH_MS }
            {
                let server = self.clone();
                let take = move || {
                    let content = server
                        .inquire(&enrolled, ["status", "--json"])
                        .unwrap_or_else(|error| json!({ "error": format!("{error:#}") }));
                    lock(&server.inquiries.reports)
                        .insert(key, Report { content, taken: Some(now()), ..Report::default() });
                };
                report.is_being_taken = std::thread::Builder::new().spawn(take).is_ok();
            }
            json!({ "inventory": name, "taken": report.taken, "is_being_taken": report.is_being_taken, "report": report.content })
        };
        inventories.into_iter().map(describe).collect()
    }
}
