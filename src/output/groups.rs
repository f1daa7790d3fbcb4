//! Showing the hosts of a cluster command together where their results are the same.

use std::time::{Duration, Instant};

use indexmap::IndexMap;
use muster_events::{HostRecap, Kind};

use super::host_list::host_list;

/// Stands for each host's own name in a text that several hosts share.
const ANY_HOST: &str = "<host>";
/// How long a line waits for the same line from other hosts.
const HOLD_TIME: Duration = Duration::from_secs(2);
/// Up to this many hosts, the recap has a line for each.
const MAX_RECAP_LINES: usize = 10;

/// The events that are being held back, by what they say.
#[derive(Default)]
pub struct Groups {
    held: IndexMap<String, Group>,
    is_check: bool,
}

struct Group {
    /// The first host's event, which is shown as it is if no other host has the same.
    first: Kind,
    hosts: Vec<String>,
    /// `None` if the group is held until its phase ends.
    due: Option<Instant>,
}

impl Groups {
    /// Takes an event that has text, and returns the events to show now.
    pub fn add(&mut self, mut event: Kind, now: Instant) -> Vec<Kind> {
        self.is_check |= matches!(event, Kind::RunStarted { check: true, .. });
        let Some(host) = host_of(&mut event).cloned() else {
            let mut shown = self.take_all();
            shown.push(with_short_recap(event));
            return shown;
        };
        // A plan changes nothing, so it can wait to be shown whole.
        let is_timed = !self.is_check || matches!(event, Kind::Waiting { .. });
        let due = is_timed.then(|| now + HOLD_TIME);
        let key = format!("{:?}", for_hosts(&event, &host, ""));
        let group = self.held.entry(key).or_insert(Group { first: event, hosts: Vec::new(), due });
        group.hosts.push(host);
        Vec::new()
    }

    /// Returns the events that have been held for long enough.
    pub fn take_due(&mut self, now: Instant) -> Vec<Kind> {
        self.take(|group| group.due.is_some_and(|due| due <= now))
    }

    pub fn take_all(&mut self) -> Vec<Kind> {
        self.take(|_| true)
    }

    fn take(&mut self, is_taken: impl Fn(&Group) -> bool) -> Vec<Kind> {
        let taken = self.held.extract_if(.., |_, group| is_taken(group));
        let merge = |(_, Group { first, mut hosts, .. })| {
            hosts.dedup();
            match hosts.as_slice() {
                [first_host, _, ..] => for_hosts(&first, first_host, &host_list(&hosts)),
                _ => first,
            }
        };
        taken.map(merge).collect()
    }
}

/// The host of an event that can be shown together with other hosts'.
fn host_of(event: &mut Kind) -> Option<&mut String> {
    match event {
        Kind::TaskFinished(result) if result.play.is_none() => Some(&mut result.host),
        Kind::HostJudged { host, .. }
        | Kind::DriftFound { host, .. }
        | Kind::Waiting { host, .. }
        | Kind::Warning { host: Some(host), .. } => Some(host),
        _ => None,
    }
}

/// `event` of `host` as one of `hosts`, without what belongs to that one host.
fn for_hosts(event: &Kind, host: &str, hosts: &str) -> Kind {
    let mut event = event.clone();
    event.rewrite_text(|text| *text = without_name(text, host));
    if let Kind::TaskFinished(result) = &mut event {
        result.duration_ms = 0;
    }
    if let Some(host) = host_of(&mut event) {
        hosts.clone_into(host);
    }
    event
}

/// Replaces `host` wherever it is not part of a longer word.
fn without_name(text: &str, host: &str) -> String {
    let mut replaced = String::new();
    let mut copied = 0;
    for (start, _) in text.match_indices(host).filter(|_| !host.is_empty()) {
        let end = start + host.len();
        if !text[..start].ends_with(char::is_alphanumeric)
            && !text[end..].starts_with(char::is_alphanumeric)
        {
            replaced.extend([&text[copied..start], ANY_HOST]);
            copied = end;
        }
    }
    replaced + &text[copied..]
}

/// Gives the hosts of a long recap one line where their counts are the same.
fn with_short_recap(mut event: Kind) -> Kind {
    if let Kind::RunFinished { recap, .. } = &mut event
        && recap.len() > MAX_RECAP_LINES
    {
        let mut by_counts: IndexMap<String, (HostRecap, Vec<String>)> = IndexMap::new();
        for mut counts in recap.drain(..) {
            let host = std::mem::take(&mut counts.host);
            by_counts.entry(format!("{counts:?}")).or_insert((counts, Vec::new())).1.push(host);
        }
        let line = |(counts, hosts): (HostRecap, Vec<String>)| HostRecap {
            host: host_list(&hosts),
            ..counts
        };
        recap.extend(by_counts.into_values().map(line));
    }
    event
}

#[cfg(test)]
mod tests {
    use muster_events::{Status, TaskResult};

    use super::*;
    use crate::output::text::describe;

    fn result(host: &str, status: Status, message: &str) -> Kind {
        Kind::TaskFinished(TaskResult {
            host: host.into(),
            task: "join".into(),
            status,
            messages: vec![message.into()],
            diffs: Vec::new(),
            duration_ms: host.len() as u64,
            play: None,
        })
    }

    fn text(events: Vec<Kind>) -> String {
        let text: String = events.iter().map(|event| describe(event, false)).collect();
        console::strip_ansi_codes(&text).into_owned()
    }

    #[test]
    fn a_plan_for_a_hundred_hosts_has_one_entry_for_each_different_result() {
        let mut groups = Groups::default();
        let now = Instant::now();
        groups.add(Kind::RunStarted { command: "scale".into(), check: true }, now);
        let mut recap = Vec::new();
        for host in (1..=100).map(|number| format!("w{number}")) {
            let event = match host.as_str() {
                "w7" => result(&host, Status::Failed, "w7 has no disk"),
                _ => result(&host, Status::Changed, &format!("join as {host}, unlike w1000")),
            };
            assert_eq!(groups.add(event, now), []);
            recap.push(HostRecap { failed: u32::from(host == "w7"), host, ..HostRecap::default() });
        }
        assert_eq!(groups.take_due(now + HOLD_TIME), []);

        let shown = text(groups.add(Kind::RunFinished { exit_code: 2, recap }, now));

        let lines: Vec<_> =
            shown.lines().filter_map(|line| line.split(" : ").next()).map(str::trim).collect();
        assert_eq!(
            lines[..4],
            [
                "changed: [w1..w6, w8..w100] join",
                "- join as <host>, unlike w1000",
                "failed: [w7] join",
                "- w7 has no disk"
            ]
        );
        assert_eq!(lines[6..], ["w1..w6, w8..w100", "w7"]);
    }

    #[test]
    fn a_real_change_is_held_only_briefly() {
        let mut groups = Groups::default();
        let now = Instant::now();
        groups.add(result("a", Status::Changed, "same"), now);
        groups.add(result("b", Status::Changed, "same"), now + HOLD_TIME / 2);
        assert_eq!(groups.take_due(now + HOLD_TIME / 2), []);
        assert_eq!(text(groups.take_due(now + HOLD_TIME)), "changed: [a, b] join\n  - same\n");
    }
}
