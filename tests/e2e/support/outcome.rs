//! A run of `muster --json`, and its output.

use std::io::{BufRead, BufReader, Lines};
use std::process::{Child, ChildStdout, Command};

use muster_events::{Event, HostRecap, Kind, Status, TaskResult};

pub struct Running {
    child: KillOnDrop,
    lines: Lines<BufReader<ChildStdout>>,
    seen: Vec<String>,
}

/// Kills the child when dropped, so that a failed test leaves no run behind.
struct KillOnDrop(Child);

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        self.0.kill().ok();
    }
}

impl Running {
    pub fn start(mut command: Command) -> Self {
        let mut child = command.spawn().unwrap();
        Self {
            lines: BufReader::new(child.stdout.take().unwrap()).lines(),
            child: KillOnDrop(child),
            seen: Vec::new(),
        }
    }

    /// Reads events until `wanted` accepts one. Returns false if the run ends first.
    pub fn until(&mut self, mut wanted: impl FnMut(&Kind) -> bool) -> bool {
        for line in self.lines.by_ref().map(Result::unwrap) {
            let event: Event = serde_json::from_str(&line).unwrap();
            self.seen.push(line);
            if wanted(&event.kind) {
                return true;
            }
        }
        false
    }

    /// Reads events until the task or phase of that name starts.
    #[track_caller]
    pub fn until_task(&mut self, name: &str) {
        let started = self.until(|event| match event {
            Kind::TaskStarted { task: title, .. } | Kind::PhaseStarted { phase: title } => {
                title == name
            }
            _ => false,
        });
        assert!(started, "'{name}' never started:\n{}", self.seen.join("\n"));
    }

    /// Reads events until a phase starts whose name ends in `end`.
    #[track_caller]
    pub fn until_phase_ending(&mut self, end: &str) {
        let started = self
            .until(|event| matches!(event, Kind::PhaseStarted { phase } if phase.ends_with(end)));
        assert!(started, "no phase ends in '{end}':\n{}", self.seen.join("\n"));
    }

    pub fn signal(&self, signal: &str) {
        assert!(
            Command::new("kill")
                .args(["-s", signal, &self.child.0.id().to_string()])
                .status()
                .unwrap()
                .success()
        );
    }

    pub fn finish(mut self) -> Outcome {
        self.until(|_| false);
        let stderr = std::io::read_to_string(self.child.0.stderr.take().unwrap()).unwrap();
        Outcome {
            code: self.child.0.wait().unwrap().code(),
            events: self
                .seen
                .iter()
                .map(|line| serde_json::from_str::<Event>(line).unwrap().kind)
                .collect(),
            text: self.seen.join("\n") + "\n" + &stderr,
        }
    }
}

pub struct Outcome {
    pub code: Option<i32>,
    pub events: Vec<Kind>,
    /// Everything that was printed.
    pub text: String,
}

impl Outcome {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "\n{}", self.summary());
        self
    }

    #[track_caller]
    pub fn prints(self, words: &str) -> Self {
        assert!(self.text.contains(words), "nothing says '{words}':\n{}", self.summary());
        self
    }

    #[track_caller]
    pub fn changes_nothing(self) -> Self {
        assert!(self.recap().iter().all(|host| host.changed == 0), "\n{}", self.summary());
        self
    }

    /// Checks that `host` failed or was unreachable, with each of `words` in the reasons.
    #[track_caller]
    pub fn fails(self, host: &str, words: &[&str]) -> Self {
        let reasons = [Status::Failed, Status::Unreachable]
            .map(|status| self.messages(host, status))
            .concat()
            .join("\n");
        for phrase in words {
            assert!(
                reasons.contains(phrase),
                "{host} did not fail with '{phrase}':\n{}",
                self.summary()
            );
        }
        self
    }

    /// Checks that the first line of the host's failure has `cause`, a later one `evidence`, and the
    /// last one the next step with `next` in it.
    #[track_caller]
    pub fn diagnoses(self, host: &str, [cause, evidence, next]: [&str; 3]) -> Self {
        let message = self.messages(host, Status::Failed).join("\n");
        println!("{host}: {message}\n");
        let (first, rest) = message.split_once('\n').unwrap_or_default();
        let (middle, last) = rest.rsplit_once("next: ").unwrap_or_default();
        assert!(
            first.contains(cause) && middle.contains(evidence) && last.contains(next),
            "{host} did not fail with '{cause}', '{evidence}' and '{next}':\n{}",
            self.summary()
        );
        self
    }

    #[track_caller]
    pub fn has_state(self, name: &str, wanted: &str) -> Self {
        let found = |event: &Kind| match event {
            Kind::HostJudged { host, state, .. } => host == name && state == wanted,
            _ => false,
        };
        assert!(self.events.iter().any(found), "{name} is not {wanted}:\n{}", self.summary());
        self
    }

    /// The host's differences from the inventory, one on each line.
    pub fn drift(&self, name: &str) -> String {
        let matching = self.events.iter().filter_map(|event| match event {
            Kind::DriftFound { host, differences, .. } if host == name => {
                Some(differences.join("\n"))
            }
            _ => None,
        });
        matching.collect()
    }

    #[track_caller]
    pub fn finds_no_drift(self) -> Self {
        assert!(
            !self.text.contains("drift_found") && !self.text.contains("drift cannot"),
            "\n{}",
            self.summary()
        );
        self
    }

    pub fn results(&self) -> impl Iterator<Item = &TaskResult> {
        self.events.iter().filter_map(|event| match event {
            Kind::TaskFinished(result) => Some(result),
            _ => None,
        })
    }

    pub fn messages(&self, host: &str, status: Status) -> Vec<String> {
        let matching =
            self.results().filter(|result| result.host == host && result.status == status);
        matching.flat_map(|result| result.messages.clone()).collect()
    }

    pub fn changes(&self, host: &str) -> Vec<String> {
        self.messages(host, Status::Changed)
    }

    pub fn recap(&self) -> &[HostRecap] {
        match self.events.last() {
            Some(Kind::RunFinished { recap, .. }) => recap,
            _ => panic!("there is no recap:\n{}", self.text),
        }
    }

    /// The output without its routine lines.
    fn summary(&self) -> String {
        let routine = [
            "\"status\":\"changed\"",
            "task_started",
            "phase_started",
            "\"transfer\"",
            "\"status\":\"ok\"",
        ];
        let lines: Vec<_> = self
            .text
            .lines()
            .filter(|line| !routine.iter().any(|word| line.contains(word)))
            .collect();
        lines.join("\n")
    }
}
