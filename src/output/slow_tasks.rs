//! Noticing the tasks of a cluster command that have been silent for a while.

use std::time::{Duration, Instant};

use indexmap::IndexMap;
use muster_events::Kind;

const FIRST_NOTICE_AFTER: Duration = Duration::from_secs(10);
const LATER_NOTICES_EVERY: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct SlowTasks {
    /// By host.
    running: IndexMap<String, Running>,
    /// A play reports its own slow tasks.
    is_in_play: bool,
}

struct Running {
    awaited: String,
    next_notice: Instant,
}

impl SlowTasks {
    pub fn update(&mut self, event: &Kind, now: Instant) {
        match event {
            Kind::TaskStarted { host, task } if !self.is_in_play => {
                let awaited = format!("the task '{task}'");
                let next_notice = now + FIRST_NOTICE_AFTER;
                self.running.insert(host.clone(), Running { awaited, next_notice });
            }
            Kind::Waiting { host, .. } => {
                if let Some(running) = self.running.get_mut(host) {
                    running.next_notice = now + LATER_NOTICES_EVERY;
                }
            }
            Kind::TaskFinished(result) => drop(self.running.swap_remove(&result.host)),
            Kind::PlayStarted { .. } | Kind::PhaseStarted { .. } | Kind::RunFinished { .. } => {
                self.is_in_play = matches!(event, Kind::PlayStarted { .. });
                self.running.clear();
            }
            _ => {}
        }
    }

    /// Returns an event for each host whose notice is due.
    pub fn notices(&mut self, now: Instant) -> Vec<Kind> {
        let due = self.running.iter_mut().filter(|(_, running)| running.next_notice <= now);
        let notice = |(host, running): (&String, &mut Running)| {
            running.next_notice = now + LATER_NOTICES_EVERY;
            Kind::Waiting { host: host.clone(), reason: running.awaited.clone() }
        };
        due.map(notice).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_silent_task_is_mentioned_after_ten_seconds_and_then_twice_a_minute() {
        let mut tasks = SlowTasks::default();
        let start = Instant::now();
        let at = |seconds| start + Duration::from_secs(seconds);
        tasks.update(&Kind::TaskStarted { host: "w1".into(), task: "install".into() }, start);
        let mentioned: Vec<_> =
            (0..80).filter(|second| !tasks.notices(at(*second)).is_empty()).collect();
        assert_eq!(mentioned, [10, 40, 70]);

        tasks.update(&Kind::PhaseStarted { phase: "next".into() }, at(80));
        assert_eq!(tasks.notices(at(200)), []);
    }
}
