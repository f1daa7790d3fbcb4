//! The record of how far `muster maintain` has got, from which a later run goes on.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// After this long without progress, the hosts that were done count as due again.
const EXPIRES_AFTER_SECONDS: i64 = 7 * 24 * 60 * 60;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    #[default]
    Due,
    /// Its playbook has begun, and has not succeeded.
    Started,
    /// Its playbook has succeeded, and it is to reboot. It has not yet, while it has this boot id.
    Rebooting(String),
    /// Its playbook has succeeded, and it has rebooted or need not. It has yet to be found healthy.
    Changed,
    Done,
    /// It is done, and a run that covered it has succeeded.
    Closed,
}

/// There is one for each combination of a playbook and a reboot mode.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Maintenance {
    pub hosts: BTreeMap<String, Stage>,
    /// When it was last written, in seconds since the Unix epoch.
    pub updated: i64,
}

impl Maintenance {
    /// The record with which a run on `hosts` begins. The run goes on with `stored` if that has left
    /// one of `hosts` open, and otherwise does all of them anew.
    pub fn begin(stored: Option<Self>, hosts: &[String], now: i64) -> Self {
        let mut record = stored.unwrap_or_default();
        if now.saturating_sub(record.updated) > EXPIRES_AFTER_SECONDS {
            record.hosts.clear();
        }
        let is_open = |host| record.hosts.get(host).is_some_and(|stage| *stage != Stage::Closed);
        let is_resumed = hosts.iter().any(is_open);
        if !is_resumed && hosts.iter().any(|host| record.hosts.contains_key(host)) {
            // The next maintenance has begun. A host that the last one never reached must not make a
            // later run look like its continuation.
            record.hosts.retain(|_, stage| matches!(stage, Stage::Rebooting(_) | Stage::Changed));
        }
        for host in hosts {
            if !is_resumed || !record.hosts.contains_key(host) {
                record.hosts.insert(host.clone(), Stage::Due);
            }
        }
        record
    }

    pub fn stage(&self, host: &str) -> Stage {
        self.hosts.get(host).cloned().unwrap_or_default()
    }

    /// Notes that a run on `hosts` has succeeded. Returns whether the record is no longer needed.
    pub fn close(&mut self, hosts: &[String]) -> bool {
        self.hosts.extend(hosts.iter().map(|host| (host.clone(), Stage::Closed)));
        self.hosts.values().all(|stage| *stage == Stage::Closed)
    }
}

#[cfg(test)]
mod tests {
    use muster_cluster_api::from_record;

    use super::*;

    fn names(hosts: &str) -> Vec<String> {
        hosts.split(' ').map(String::from).collect()
    }

    /// The hosts that a run on `hosts` would work on.
    fn due(record: &Maintenance, hosts: &str, now: i64) -> String {
        let begun = Maintenance::begin(Some(record.clone()), &names(hosts), now);
        let mut due = names(hosts);
        due.retain(|host| !matches!(begun.stage(host), Stage::Done | Stage::Closed));
        due.join(" ")
    }

    fn failed_at_w2() -> Maintenance {
        let mut record = Maintenance::begin(None, &names("w1 w2 w3"), 0);
        record.hosts.insert("w1".into(), Stage::Done);
        record
    }

    #[test]
    fn a_rerun_skips_what_is_done_until_the_record_expires() {
        assert_eq!(due(&failed_at_w2(), "w1 w2 w3 new", 60), "w2 w3 new");
        assert_eq!(due(&failed_at_w2(), "w1 w2 w3", 8 * 24 * 60 * 60), "w1 w2 w3");
    }

    #[test]
    fn a_host_that_was_finished_alone_is_not_done_again_by_the_rerun() {
        let mut record = failed_at_w2();
        assert!(!record.close(&names("w2")));
        assert_eq!(due(&record, "w1 w2 w3", 60), "w3");
        assert!(record.close(&names("w1 w2 w3")));
    }

    #[test]
    fn a_host_that_stays_excluded_does_not_hold_back_the_next_maintenance() {
        let mut record = failed_at_w2();
        assert!(!record.close(&names("w1 w3")));
        assert_eq!(due(&record, "w1 w3", 60), "w1 w3");
        let mut next = Maintenance::begin(Some(record), &names("w1 w3"), 60);
        assert!(next.close(&names("w1 w3")));
    }

    #[test]
    fn version_1_of_the_record_is_readable() {
        let text = r#"{"hosts":{"a":"due","b":{"rebooting":"id"},"c":"changed","d":"done",
            "e":"closed","f":"started"},"updated":5,"version":1}"#;
        let record: Maintenance = from_record(text).unwrap();
        let rebooting = Stage::Rebooting("id".into());
        assert_eq!(
            Vec::from_iter(record.hosts.into_values()),
            [Stage::Due, rebooting, Stage::Changed, Stage::Done, Stage::Closed, Stage::Started]
        );
    }
}
