//! The sink that gathers `muster status`'s events into one table, or one JSON document.

use console::{Alignment, measure_text_width, pad_str};
use indexmap::{IndexMap, IndexSet};
use muster_events::{Diff, EtcdMember, Event, HostDescription, HostRecap, Kind, Status};
use parking_lot::Mutex;
use serde::Serialize;

use super::text::{self, printable};
use super::{print, send_to_server};
use crate::args::run::RunArgs;

/// The JSON report. Its fields are a public interface: one may be added, but any other change must
/// raise `version`.
#[derive(Default, Serialize)]
struct Report {
    version: u32,
    cluster: Option<Cluster>,
    #[serde(serialize_with = "serialize_values")]
    hosts: IndexMap<String, Host>,
    etcd: Vec<EtcdMember>,
    warnings: Vec<String>,
    error: Option<String>,
    exit_code: u8,
    recap: Vec<HostRecap>,
}

#[derive(Serialize)]
struct Cluster {
    kubernetes: String,
    endpoint: String,
}

#[derive(Default, Serialize)]
struct Host {
    #[serde(flatten)]
    description: HostDescription,
    state: String,
    detail: String,
    drift: Vec<String>,
    diffs: Vec<Diff>,
}

fn serialize_values<S: serde::Serializer>(
    hosts: &IndexMap<String, Host>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(hosts.values())
}

/// `hosts` gives the order of the rows, since the hosts' events arrive in any order.
pub fn sink(flags: &RunArgs, hosts: &[String]) -> impl Fn(Event) + Send + Sync + use<> {
    let order: IndexSet<String> = hosts.iter().cloned().collect();
    let json = flags.json;
    let is_served = flags.served_by.is_some();
    let report = Mutex::new(Report { version: 1, ..Report::default() });
    move |event| {
        let kind = event.kind.clone();
        let mut report = report.lock();
        let is_last = matches!(kind, Kind::RunFinished { .. });
        let lines = text::describe(&kind, false);
        let is_diagnostic = matches!(kind, Kind::Warning { .. } | Kind::Error { .. });
        report.record(kind);
        if is_last {
            report.hosts.sort_by_cached_key(|name, _| order.get_index_of(name));
        }
        if is_served {
            let text = if is_last {
                report.to_text() + &lines
            } else if is_diagnostic {
                lines
            } else {
                String::new()
            };
            return send_to_server(event, text);
        }
        if !json && is_diagnostic {
            print(&lines, true);
        }
        match (is_last, json) {
            (true, true) => {
                print(&(serde_json::to_string(&*report).unwrap_or_default() + "\n"), false)
            }
            (true, false) => print(&(report.to_text() + &lines), false),
            (false, _) => {}
        }
    }
}

impl Report {
    fn host(&mut self, name: &str) -> &mut Host {
        let description = HostDescription { host: name.to_owned(), ..HostDescription::default() };
        self.hosts.entry(name.to_owned()).or_insert(Host { description, ..Host::default() })
    }

    fn record(&mut self, event: Kind) {
        match event {
            Kind::ClusterFound { kubernetes, endpoint, .. } => {
                self.cluster = Some(Cluster { kubernetes, endpoint })
            }
            Kind::TaskStarted { host, .. } => drop(self.host(&host)),
            Kind::HostJudged { host, state, detail } => {
                let host = self.host(&host);
                host.state = state;
                host.detail = detail;
            }
            Kind::DriftFound { host, differences, diffs } => {
                let host = self.host(&host);
                host.drift = differences;
                host.diffs = diffs;
            }
            Kind::HostDescribed(description) => {
                let name = description.host.clone();
                self.host(&name).description = description;
            }
            Kind::TaskFinished(result) if result.status != Status::Ok => {
                let host = self.host(&result.host);
                host.state =
                    if result.status == Status::Failed { "failed" } else { "unreachable" }.into();
                host.detail = result.messages.join("; ");
            }
            Kind::EtcdMemberFound(member) => self.etcd.push(member),
            Kind::Warning { host, message } => {
                self.warnings
                    .push(host.map_or(message.clone(), |host| format!("{host}: {message}")));
            }
            Kind::Error { message } => self.error = Some(message),
            Kind::RunFinished { exit_code, recap } => {
                self.exit_code = exit_code;
                self.recap = recap;
            }
            _ => {}
        }
    }

    fn to_text(&self) -> String {
        let cluster = self.cluster.as_ref();
        let mut text = cluster.map_or_else(String::new, |Cluster { kubernetes, endpoint }| {
            printable(&format!("Kubernetes {kubernetes} at {endpoint}\n"))
        });
        let headings = [
            "HOST",
            "STATE",
            "READY",
            "KUBELET",
            "CONTAINERD",
            "DRIFT",
            "CERTIFICATES (DAYS LEFT)",
        ];
        text += &table(headings, self.hosts.values().map(Host::row));
        text += &table(["ETCD MEMBER", "CLIENT URL", "HEALTH"], self.etcd.iter().map(member_row));
        for (name, host) in &self.hosts {
            if !matches!(host.state.as_str(), "joined" | "new" | "etcd") {
                text += &printable(&format!("\n{}: [{name}] {}\n", host.state, host.detail));
            }
            if !host.drift.is_empty() {
                text += &format!("\n{}", text::drift(name, &host.drift, &host.diffs));
            }
        }
        text
    }
}

impl Host {
    fn row(&self) -> [String; 7] {
        let HostDescription { host, ready, kubelet, containerd, certificates, .. } =
            &self.description;
        let expiries: Vec<_> = certificates
            .iter()
            .map(|certificate| format!("{} {}", certificate.name, certificate.days_left))
            .collect();
        let drift = match self.drift.len() {
            _ if self.state != "joined" => String::new(),
            0 => "none".into(),
            count => count.to_string(),
        };
        let ready = ready.map_or("", |ready| if ready { "yes" } else { "no" });
        let version = |version: &Option<String>| version.clone().unwrap_or_default();
        [
            host.clone(),
            self.state.clone(),
            ready.into(),
            version(kubelet),
            version(containerd),
            drift,
            expiries.join(", "),
        ]
    }
}

fn member_row(member: &EtcdMember) -> [String; 3] {
    let health =
        member.detail.as_ref().map_or("healthy".into(), |reason| format!("unhealthy: {reason}"));
    let role = if member.learner { " (learner)" } else { "" };
    [format!("{}{role}", member.name), member.client_url.clone().unwrap_or_default(), health]
}

/// Formats a table, or nothing if there are no rows. A dash stands for an empty cell, so that `awk`
/// can count columns.
fn table<const N: usize>(headings: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let cell_text = |cell: String| {
        if cell.is_empty() { "-".into() } else { printable(&cell).replace('\n', " ") }
    };
    let rows: Vec<_> = [headings.map(str::to_owned)]
        .into_iter()
        .chain(rows)
        .map(|row| row.map(cell_text))
        .collect();
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter().map(|row| measure_text_width(&row[column])).max().unwrap_or(0)
    });
    let line = |row: &[String; N]| {
        let cells = row
            .iter()
            .zip(widths)
            .map(|(cell, width)| pad_str(cell, width + 2, Alignment::Left, None));
        format!("{}\n", cells.collect::<String>().trim_end())
    };
    if rows.len() > 1 {
        format!("\n{}", rows.iter().map(line).collect::<String>())
    } else {
        String::new()
    }
}
