//! Filters the events of a run that repeats for ever, so that only the passes which report
//! something new are shown.

use std::sync::Arc;

use muster_events::{Event, Kind, Status};
use parking_lot::Mutex;

#[derive(Clone)]
pub struct RepeatFilter(Arc<Mutex<State>>);

struct State {
    sink: Box<dyn Fn(Event) + Send>,
    /// The events of this pass that are being held back. `None` once the pass is being shown.
    withheld: Option<Vec<Event>>,
    /// What this pass has found so far, to compare with `previous_findings`.
    findings: Vec<String>,
    previous_findings: Option<Vec<String>>,
}

impl RepeatFilter {
    pub fn new(sink: impl Fn(Event) + Send + 'static) -> Self {
        Self(Arc::new(Mutex::new(State {
            sink: Box::new(sink),
            withheld: None,
            findings: Vec::new(),
            previous_findings: None,
        })))
    }

    pub fn sink(&self) -> impl Fn(Event) + Send + Sync + use<> {
        let shared = self.0.clone();
        move |event| shared.lock().handle(event)
    }
}

impl State {
    fn handle(&mut self, event: Event) {
        let must_show = match &event.kind {
            Kind::TaskFinished(result) if result.status == Status::Changed => true,
            Kind::TaskFinished(result) if result.status != Status::Ok => {
                self.record_finding(format!("{} {:?}", result.host, result.messages))
            }
            kind @ (Kind::PoolJudged { .. }
            | Kind::Warning { .. }
            | Kind::Error { .. }
            | Kind::LockAwaited { .. }) => self.record_finding(format!("{kind:?}")),
            Kind::RunFinished { .. } => self.previous_findings.as_ref() != Some(&self.findings),
            _ => false,
        };
        let is_last = matches!(event.kind, Kind::RunFinished { .. });
        if must_show {
            self.withheld.take().into_iter().flatten().for_each(&self.sink);
        }
        match &mut self.withheld {
            Some(withheld) => withheld.push(event),
            None => (self.sink)(event),
        }
        if is_last {
            self.withheld = Some(Vec::new());
            self.previous_findings = Some(std::mem::take(&mut self.findings));
        }
    }

    /// Records a finding, and returns whether the previous pass lacked it.
    fn record_finding(&mut self, finding: String) -> bool {
        let is_new = self
            .previous_findings
            .as_ref()
            .is_none_or(|previous_findings| !previous_findings.contains(&finding));
        self.findings.push(finding);
        is_new
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_whole_pass_is_shown_when_an_error_appears_or_disappears() {
        let (sender, shown) = std::sync::mpsc::channel();
        let handle = RepeatFilter::new(move |event| sender.send(event).unwrap()).sink();
        let pass = |has_error: bool| {
            let error = has_error.then(|| Kind::Error { message: "a".into() });
            let kinds = [
                Some(Kind::PhaseStarted { phase: "p".into() }),
                error,
                Some(Kind::RunFinished { exit_code: 0, recap: Vec::new() }),
            ];
            kinds
                .into_iter()
                .flatten()
                .for_each(|kind| handle(Event { version: 1, time_ms: 0, kind }));
            shown.try_iter().count()
        };
        assert_eq!([false, false, true, true, false, false].map(pass), [2, 0, 3, 0, 2, 0]);
    }
}
