//! Of a run that is repeated for ever, only the passes that say something new.

use std::sync::{Arc, Mutex, PoisonError};

use muster_events::{Event, Kind, Status};

#[derive(Clone)]
pub struct News(Arc<Mutex<State>>);

struct State {
    reader: Box<dyn Fn(Event) + Send>,
    /// `None` once this pass is being shown.
    withheld: Option<Vec<Event>>,
    /// What this pass has found so far, and what the one before it found.
    findings: Vec<String>,
    known: Option<Vec<String>>,
}

impl News {
    pub fn new(reader: impl Fn(Event) + Send + 'static) -> Self {
        Self(Arc::new(Mutex::new(State {
            reader: Box::new(reader),
            withheld: None,
            findings: Vec::new(),
            known: None,
        })))
    }

    pub fn reader(&self) -> impl Fn(Event) + Send + Sync + use<> {
        let shared = self.0.clone();
        move |event| shared.lock().unwrap_or_else(PoisonError::into_inner).read(event)
    }
}

impl State {
    fn read(&mut self, event: Event) {
        let is_news = match &event.kind {
            Kind::TaskFinished(result) if result.status == Status::Changed => true,
            Kind::TaskFinished(result) if result.status != Status::Ok => {
                self.note(format!("{} {:?}", result.host, result.messages))
            }
            kind @ (Kind::PoolJudged { .. }
            | Kind::Warning { .. }
            | Kind::Error { .. }
            | Kind::LockAwaited { .. }) => self.note(format!("{kind:?}")),
            Kind::RunFinished { .. } => self.known.as_ref() != Some(&self.findings),
            _ => false,
        };
        let is_last = matches!(event.kind, Kind::RunFinished { .. });
        if is_news {
            self.withheld.take().into_iter().flatten().for_each(&self.reader);
        }
        match &mut self.withheld {
            Some(withheld) => withheld.push(event),
            None => (self.reader)(event),
        }
        if is_last {
            (self.withheld, self.known) =
                (Some(Vec::new()), Some(std::mem::take(&mut self.findings)));
        }
    }

    /// Returns whether it is new.
    fn note(&mut self, finding: String) -> bool {
        let is_new = self.known.as_ref().is_none_or(|known| !known.contains(&finding));
        self.findings.push(finding);
        is_new
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pass_is_shown_whole_when_a_complaint_comes_or_goes() {
        let (sender, shown) = std::sync::mpsc::channel();
        let read = News::new(move |event| sender.send(event).unwrap()).reader();
        let pass = |complains: bool| {
            let complaint = complains.then(|| Kind::Error { message: "a".into() });
            let kinds = [
                Some(Kind::PhaseStarted { phase: "p".into() }),
                complaint,
                Some(Kind::RunFinished { exit_code: 0, recap: Vec::new() }),
            ];
            kinds
                .into_iter()
                .flatten()
                .for_each(|kind| read(Event { version: 1, time_ms: 0, kind }));
            shown.try_iter().count()
        };
        assert_eq!([false, false, true, true, false, false].map(pass), [2, 0, 3, 0, 2, 0]);
    }
}
