//! Printing a run's lines, above the live progress lines if there is a terminal.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use muster_events::Kind;
use parking_lot::Mutex;

use super::groups::Groups;
use super::live::LiveProgress;
use super::printout::{Printout, Stream};
use super::slow_tasks::SlowTasks;

pub struct Screen {
    live: Option<LiveProgress>,
    /// `None` if each host has its own lines.
    groups: Option<Groups>,
    /// `None` if something else shows that a task is still running.
    slow_tasks: Option<SlowTasks>,
}

impl Screen {
    /// A screen that prints each event's lines at once, as Ansible does.
    pub fn immediate(live: Option<LiveProgress>) -> Arc<Mutex<Self>> {
        Arc::new(Mutex::new(Self { live, groups: None, slow_tasks: None }))
    }

    /// A screen that mentions slow tasks, and shows hosts together unless it `is_verbose`.
    pub fn for_cluster(live: Option<LiveProgress>, is_verbose: bool) -> Arc<Mutex<Self>> {
        let groups = (!is_verbose).then(Groups::default);
        let slow_tasks = live.is_none().then(SlowTasks::default);
        let screen = Arc::new(Mutex::new(Self { live, groups, slow_tasks }));
        let for_timer = Arc::downgrade(&screen);
        // Without this thread, held lines are still shown when their phase ends.
        std::thread::Builder::new().spawn(move || run_timer(&for_timer)).ok();
        screen
    }

    /// `is_from_play` says that `printout` is in a playbook's format, as a hook's are.
    pub fn show(&mut self, event: Kind, printout: Printout, is_from_play: bool) {
        let now = Instant::now();
        self.slow_tasks.iter_mut().for_each(|tasks| tasks.update(&event, now));
        // The live lines already say what is being waited for.
        let is_shown = self.live.as_mut().is_some_and(|live| live.update(&event));
        if is_shown || printout.is_empty() {
            return;
        }
        let Some(groups) = &mut self.groups else { return self.print(printout) };
        // `print_all` cannot make a playbook's lines, so they are never held.
        if is_from_play && !matches!(event, Kind::RunFinished { .. }) {
            let held = groups.take_all();
            self.print_all(&held);
            return self.print(printout);
        }
        let shown = groups.add(event, now);
        self.print_all(&shown);
    }

    fn show_what_is_due(&mut self) {
        let now = Instant::now();
        let notices = self.slow_tasks.iter_mut().flat_map(|tasks| tasks.notices(now));
        for notice in notices.collect::<Vec<_>>() {
            let printout = Printout::of(&notice, false, Stream::Stdout);
            self.show(notice, printout, false);
        }
        let due = self.groups.as_mut().map(|groups| groups.take_due(now));
        self.print_all(&due.unwrap_or_default());
    }

    fn print_all(&self, events: &[Kind]) {
        events.iter().for_each(|event| self.print(Printout::of(event, false, Stream::Stdout)));
    }

    fn print(&self, printout: Printout) {
        match &self.live {
            Some(live) => live.print_above(|| printout.print()),
            None => printout.print(),
        }
    }
}

fn run_timer(screen: &Weak<Mutex<Screen>>) {
    loop {
        std::thread::sleep(Duration::from_millis(250));
        let Some(screen) = screen.upgrade() else { return };
        screen.lock().show_what_is_due();
    }
}
